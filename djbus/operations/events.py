"""What an operator can do with events, their deliveries and their subscribers."""

from django.db import transaction

from djbus import actions, signals
from djbus.conf.language import gettext as _
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.events import encoding, publishing, subscribers
from djbus.events.encoding import EncodedEvent
from djbus.exceptions import WrongState
from djbus.models import Activity, DeadJob, EventWait, FinishedJob, Job, PublishedEvent
from djbus.operations import (
    activity,
    declarations,
    delivery_rows,
    edit_history,
    edits,
    steps,
    stored_secrets,
)
from djbus.store import moves
from djbus.tasks.reporting import job_signals, operator_signals
from djbus.workflows import followups


def mark_handled(job: int, by: str) -> Activity:
    """End a waiting or dead delivery as a success, without running it."""
    caller = Caller()
    with transaction.atomic(caller.alias):
        delivery_rows.find(job)
        dropped = moves.drop(caller, [job], "succeeded", by, dead=True, waiting=True)
        if not dropped.ended:
            raise delivery_rows.not_waiting()
        if dropped.has_followups:
            followups.after_commit(caller)
        entry = activity.record(actions.DELIVERY_HANDLE, by, delivery=job)
    operator_signals.send(caller, signals.delivery_marked_handled, [job], by=by)
    operator_signals.finished(caller, [job])
    return entry


def discard(job: int, by: str) -> Activity:
    with transaction.atomic(Caller().alias):
        delivery_rows.find(job)
        if not steps.drop([job], "discarded", by, dead=True, waiting=True):
            raise delivery_rows.not_waiting()
        return activity.record(actions.DELIVERY_DISCARD, by, delivery=job)


def reroute(job: int, subscriber: str, by: str) -> Activity:
    caller = Caller()
    with transaction.atomic(caller.alias):
        former = delivery_rows.revise(job, subscriber)
        entry = activity.record(actions.DELIVERY_REROUTE, by, delivery=job, subscriber=subscriber)
    operator_signals.send(caller, signals.delivery_rerouted, [job], former=former, by=by)
    return entry


def edit(job: int, payload: object, by: str, before: str = "") -> Activity:
    """Retry a delivery with another payload. The event and its other deliveries keep theirs."""
    caller = Caller()
    with transaction.atomic(caller.alias):
        delivery_rows.revise(job, None, payload)
        edit_history.add(job, by, before)
        entry = activity.record(actions.DELIVERY_EDIT, by, delivery=job)
    operator_signals.send(caller, signals.job_redriven, [job])
    return entry


def replay(number: int, subscriber: str, by: str) -> Activity:
    """Send a stored event to one subscriber, as a new event."""
    with transaction.atomic(Caller().alias):
        event = PublishedEvent.objects.filter(id=number).first()
        if event is None:
            raise WrongState(_("The event is no longer kept."))
        route = delivery_rows.route_of(subscriber)
        copy = EncodedEvent(encoding.new_id(), event.topic, event.payload, event.headers)
        copy = copy._replace(replayed_from=event.event_id, labels=_labels(event, subscriber))
        [stored] = publishing.send([copy], lambda table, encoded: [route])
        job = stored.deliveries[0].job
        made = PublishedEvent.objects.filter(event_id=copy.id).values("id")
        # A key's holder may take the new event in place of its own, as when it is debounced.
        if stored.deliveries[0].is_duplicate and not Job.objects.filter(id=job, event__in=made):
            refusal = _("Nothing was done: job %s holds the unique key that it would have.")
            raise WrongState(refusal % job)
        return activity.record(
            actions.REPLAY, by, delivery=job, subscriber=subscriber, event=event.event_id
        )


def publish(
    topic: str, payload: object, by: str, *, job: int | None = None, event_id: str | None = None
) -> Activity:
    """Publish an event, perhaps for the sake of a `job` that waits for it."""
    encoded = encoding.encode(topic, payload, event_id=event_id)
    edits.refuse_new_modules(encoded.payload, None)
    with transaction.atomic(Caller().alias):
        waiting = EventWait.objects.filter(topic=encoded.topic).count()
        if not (stored := publishing.send([encoded])):
            raise WrongState(_("Nothing was done: that event is published already."))
        facts: dict[str, object] = {"topic": encoded.topic}
        if job is not None:
            facts = {"topic": stored_secrets.scrubber(job)(encoded.topic), "job": job}
        reached = {"waiting": waiting, "subscribers": len(stored[0].deliveries)}
        return activity.record(actions.PUBLISH, by, event=encoded.id, **facts, **reached)


def retire(subscriber: str, by: str) -> Activity:
    """End the deliveries to a subscriber that no running code has, without the hour's wait."""
    caller = Caller()
    with transaction.atomic(caller.alias):
        if not declarations.retire(caller, subscribers.KIND, subscriber):
            raise WrongState(_("Running code declares that subscriber, or it is retired already."))
        caller.run(Call("sync_subscribers_digest"))
        job_signals.send_about(subscriber, signals.subscriber_retired, subscriber=subscriber, by=by)
        pending = Job.objects.filter(task=subscriber).exclude(event=None).count()
        return activity.record(actions.RETIRE, by, subscriber=subscriber, pending=pending)


def _labels(event: PublishedEvent, subscriber: str) -> dict[str, str]:
    """The publisher's labels, as the middleware would see only the operator's request.

    It may label each subscriber's delivery differently, so this subscriber's own comes first.
    Release 0.1.0 kept no labels with an event, so there any delivery's must do.
    """
    ids = [job for name, job in event.deliveries if name == subscriber]
    if not ids and event.labels is None:
        ids = [job for _name, job in event.deliveries]
    for model in (Job, DeadJob, FinishedJob):
        for labels in model.objects.filter(id__in=ids).values_list("labels", flat=True):
            return dict(labels or {})
    return dict(event.labels or {})
