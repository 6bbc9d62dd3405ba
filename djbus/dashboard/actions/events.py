"""Actions on one delivery (`?job=`), replaying an event (`?event=`), and retiring a subscriber."""

from collections.abc import Callable
from functools import partial
from typing import cast

from django.forms import Form
from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms, steps
from djbus.dashboard.components import dialogs, markup
from djbus.exceptions import DuplicateJob, PayloadError, WrongState
from djbus.insight import activity, questions, step_questions
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import Phrase, say
from djbus.insight.events import subscriptions
from djbus.insight.health import holdups
from djbus.insight.jobs import payloads
from djbus.insight.jobs.reads import WAITING, JobView, load
from djbus.insight.questions import Question
from djbus.models import Activity
from djbus.operations import events
from djbus.tasks.serialization.errors import storable


def delivery_buttons(visit: Visit, job: JobView, *, few: bool = False) -> SafeString:
    """`few` is for a row among other jobs, which has no room for them all."""
    is_dead = job.state == "dead"
    is_pending = is_dead or job.state in WAITING
    fits = {
        actions.STOP: job.state == "running",
        actions.REDRIVE: is_dead,
        actions.RUN_NOW: job.state in ("scheduled", "retrying"),
        actions.DELIVERY_EDIT: is_dead if few else is_pending,
        actions.DELIVERY_REROUTE: is_pending and not few,
        actions.DELIVERY_HANDLE: is_pending and not few,
        actions.DELIVERY_DISCARD: is_pending,
    }
    offered = [action for action in fits if fits[action]]
    return markup.spaced(steps.job_buttons(visit, job, offered, in_a_row=few))


def _ask_or_act(
    visit: Visit, question: Question, form: Form, act: Callable[[], Activity]
) -> HttpResponse:
    """An error that the form's field can put right is shown there, and the question asked again."""
    if not form.is_valid():
        return dialogs.ask(visit, question, form)
    try:
        entry = act()
    except (PayloadError, DuplicateJob, WrongState) as error:
        shown = visit.sees_payloads or not isinstance(error, PayloadError)
        why = str(error) if shown else _("The subscriber's templates do not fit this event.")
        if not form.fields:
            return dialogs.report(visit, say("%(why)s", why=why), done=False)
        form.add_error(next(iter(form.fields)), why)
        return dialogs.ask(visit, question, form)
    return dialogs.report(visit, activity.describe(entry) + holdups.after(entry))


def _on_delivery(visit: Visit, action: Action) -> HttpResponse:
    with reading() as snapshot:
        found = load(snapshot, [visit.id_in("job")], whole=action.needs_payloads)
        subscribers = list(subscriptions.known(snapshot))
        holdup = _holdup(snapshot, found[0].task) if found else None
    if not found or found[0].event is None or found[0].state not in (*WAITING, "dead"):
        refusal = _("Nothing was done: that is not a waiting or dead delivery any more.")
        return dialogs.report(visit, say(refusal), done=False)
    [job], form = found, dialogs.form_of(visit, Form)
    operation = _ON_DELIVERY[action]
    if action is actions.DELIVERY_EDIT:
        shown = payloads.of_event(job.payload or "")
        form = dialogs.form_of(visit, forms.PayloadForm, payload=shown)
        cast("forms.PayloadForm", form).job = job
        operation = partial(operation, before=storable(shown, payloads.LONGEST_SHOWN))
    elif action is actions.DELIVERY_REROUTE:
        if not (others := [one for one in subscribers if one != job.task]):
            return dialogs.conclude(visit, action, None)
        form = dialogs.form_of(visit, forms.SubscriberForm, choices=others)
    question = questions.before(action, id=job.id, topic=job.topic, name=job.task)
    question = step_questions.with_fate_of_steps(question, action, [job.id])
    if holdup and action is actions.DELIVERY_EDIT:
        question = question.followed_by(holdup)
    return _ask_or_act(
        visit, question, form, lambda: operation(job.id, by=visit.operator, **form.cleaned_data)
    )


def _on_subscriber(visit: Visit, action: Action) -> HttpResponse:
    name, by = storable(visit.request.GET.get("subscriber", ""), 500), visit.operator
    question, form = questions.before(action, name=name), dialogs.form_of(visit, Form)
    if action is actions.RETIRE:
        return _ask_or_act(visit, question, form, lambda: events.retire(name, by))
    event = visit.id_in("event")
    with reading() as snapshot:
        known, holdup = subscriptions.known(snapshot).get(name), _holdup(snapshot, name)
    if known and known.definition.get("unique"):
        warning = _("While another job holds its unique key, no new delivery is made.")
        question = question.followed_by(say(warning))
    question = question.followed_by(holdup) if holdup else question
    return _ask_or_act(visit, question, form, lambda: events.replay(event, name, by))


def _holdup(snapshot: Snapshot, name: str) -> Phrase | None:
    """What would keep a ready delivery to that subscriber from starting."""
    if (known := subscriptions.known(snapshot).get(name)) is None:
        return None
    return holdups.of(snapshot, [holdups.Destination(known.definition["queue_name"], name, True)])


_ON_DELIVERY: dict[Action, Callable[..., Activity]] = {
    actions.DELIVERY_EDIT: events.edit,
    actions.DELIVERY_REROUTE: events.reroute,
    actions.DELIVERY_HANDLE: events.mark_handled,
    actions.DELIVERY_DISCARD: events.discard,
}
HANDLERS = {
    **dict.fromkeys(_ON_DELIVERY, _on_delivery),
    **dict.fromkeys((actions.REPLAY, actions.RETIRE), _on_subscriber),
}
