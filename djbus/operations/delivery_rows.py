"""Finding a waiting or dead delivery, and building its row again from its event."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from djbus.conf.language import gettext as _
from djbus.db.caller import Caller
from djbus.events import encoding, routes
from djbus.events.routes import BY_REFERENCE, Route
from djbus.exceptions import DuplicateJob, PayloadError, WrongState
from djbus.models import DeadJob, Job
from djbus.operations import edits, stored_secrets
from djbus.store import moves, records
from djbus.tasks.reporting import tracing
from djbus.tasks.serialization import codec
from djbus.tasks.serialization.facts import Facts

_KEPT: Any = object()


def revise(
    job: int, subscriber: str | None = None, payload: object = _KEPT, queue: str | None = None
) -> str:
    """Build a delivery's row again and make it ready. Gives the subscriber that it had."""
    caller, row = Caller(), find(job)
    if (record := records.find(caller, job)) is None:
        raise not_waiting()
    [event], _keywords = codec.outline(record.payload)
    text = row.payload
    if payload is not _KEPT:
        edits.refuse_new_modules(encoding.pack(event.topic, "payload", payload), record.payload)
        stored_secrets.scrub_failures(job)
        event = replace(event, payload=payload)
        text = codec.encode([[event], {}], True, 2**30, depth=-4)
    route = route_of(subscriber or row.task)
    if route.reads_event:
        event = codec.decode(codec.encode(event, True, 2**30, depth=-2))
    revised = route.build(event, row.labels or {})
    revised = tracing.stamp(revised, Facts.of(record).trace)
    if queue is not None:
        revised = revised._replace(template=revised.template._replace(queue=queue))
    duplicates: dict[int, int] = {}
    if not moves.replace(caller, job, revised._replace(payload=text or BY_REFERENCE), duplicates):
        if duplicates:
            raise DuplicateJob(
                _("Job %s holds the unique key that it would have.") % duplicates[job]
            )
        raise not_waiting()
    return str(row.task)


def redrive_unfit(ids: Sequence[int], queue: str | None) -> list[int]:
    """Redrive deliveries whose subscriber's templates did not fit their event, if they fit now."""
    revived = []
    unfit = DeadJob.objects.filter(id__in=ids, cause=DeadJob.Cause.UNFIT_EVENT).order_by("id")
    for job in unfit.values_list("id", flat=True):
        try:
            revise(job, queue=queue)
        except (PayloadError, DuplicateJob, WrongState):
            continue
        revived.append(job)
    return revived


def find(job: int) -> Any:
    for model in (Job, DeadJob):
        if row := model.objects.filter(id=job, event__isnull=False).first():
            return row
    raise not_waiting()


def route_of(name: str) -> Route:
    if route := routes.refresh(Caller()).named(name):
        return route
    raise WrongState(_("No code declares the subscriber %s any more.") % name)


def not_waiting() -> WrongState:
    return WrongState(_("That is not a waiting or dead delivery any more."))
