"""Actions on one job with steps (`?job=`): publishing its event, and two kinds of redrive."""

from collections.abc import Callable, Sequence
from functools import partial

from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit, valid_ids
from djbus.dashboard.actions import forms
from djbus.dashboard.components import buttons, dialogs
from djbus.events import encoding
from djbus.exceptions import DuplicateJob, InvalidOption, JobNotFound, WrongState
from djbus.insight import questions, step_questions
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import JobId, say
from djbus.insight.jobs.reads import JobView, load
from djbus.models import Activity, EventWait, Step
from djbus.operations import events, redrives


def job_buttons(
    visit: Visit, job: JobView, offered: Sequence[Action], *, in_a_row: bool
) -> list[SafeString]:
    """The buttons of the `offered` actions as they suit the job's steps, and those for steps."""
    waits_at = job.cause if job.state == "scheduled" else None
    # A list has no room for the other redrives, and would need a query for each row.
    has_more_redrives = job.state == "dead" and not in_a_row and visit.may_operate
    fitting: list[Action] = []
    for action in offered:
        is_waiting = action is actions.RUN_NOW and waits_at == "waiting_for_event"
        fitting.append(actions.PUBLISH if is_waiting else action)
        if action is actions.REDRIVE and has_more_redrives:
            fitting += [actions.SKIP_ROW] * (step_questions.bad_row(job) is not None)
            fitting += [actions.REDRIVE_FROM] * Step.objects.filter(job_id=job.id).exists()
    if waits_at == "sleeping":
        fitting = [actions.WAKE if one is actions.RUN_NOW else one for one in fitting]
    about = _("job %(id)s") % {"id": job.id}
    return [buttons.button(one, about, job=job.id) for one in fitting if visit.may(one)]


def _publish(visit: Visit, action: Action) -> HttpResponse:
    number = visit.id_in("job")
    with reading() as snapshot:
        found = load(snapshot, [number], whole=True)
        waits = list(EventWait.objects.filter(job_id=number).order_by("topic"))
        if job := next((one for one in found if waits and one.state == "scheduled"), None):
            question = step_questions.before_publishing(snapshot, [w.topic for w in waits], job)
    if job is None:
        return dialogs.conclude(visit, action, None, job=JobId(number))
    # A topic may hold a secret, so the form has its place. That is void at the job's next wait.
    topics = {f"{wait.step}.{index}": wait.topic for index, wait in enumerate(waits)}
    choices = [(place, job.scrub(topic)) for place, topic in topics.items()]
    form = dialogs.form_of(visit, forms.PublishForm, choices=choices)
    if not form.is_valid():
        # The answer brings the event's id back, so that sending it twice publishes once.
        return dialogs.ask(visit, question, form, [("event", encoding.new_id())])
    topic, payload = topics[form.cleaned_data["topic"]], form.cleaned_data["payload"]
    event_id = visit.request.POST.get("event")
    publish = partial(events.publish, topic, payload, visit.operator, job=job.id, event_id=event_id)
    return _conclude(visit, action, publish)


def _on_dead_job(visit: Visit, action: Action) -> HttpResponse:
    with reading() as snapshot:
        found = load(snapshot, [visit.id_in("job")], whole=True)
    if not found or found[0].state != "dead":
        refusal = _("Nothing was done: no chosen job is in a state for that any more.")
        return dialogs.report(visit, say(refusal), done=False)
    return (_skip_row if action is actions.SKIP_ROW else _redrive_from)(visit, action, found[0])


def _skip_row(visit: Visit, action: Action, job: JobView) -> HttpResponse:
    if (row := step_questions.bad_row(job)) is None:
        return dialogs.conclude(visit, action, None, job=JobId(job.id))
    if not dialogs.is_answered(visit):
        question = step_questions.before_skipping(job, row)
        return dialogs.ask(visit, question, carried=[("redrives", job.redrives)])
    skip = partial(redrives.past_bad_row, job.id, by=visit.operator, redrives=_redrives(visit))
    return _conclude(visit, action, skip)


def _redrive_from(visit: Visit, action: Action, job: JobView) -> HttpResponse:
    """One dialog chooses the step, unless `?step=` has. The next names all that will run again."""
    posted = visit.request.POST
    first = next(valid_ids([visit.request.GET.get("step") or posted.get("step", "")]), 0)
    if not (steps := step_questions.steps_of(job, first)):
        return dialogs.conclude(visit, action, None, job=JobId(job.id))
    if not first:
        choices = [(one.number, f"{one.number}. {one.name}") for one in steps]
        form = forms.StepForm(initial={"choices": choices, "step": steps[-1].number})
        question = questions.before(actions.CHOOSE_STEP, job=JobId(job.id))
        return dialogs.ask(visit, question, form, [("choosing", 1)])
    if "choosing" in posted or not dialogs.is_answered(visit):
        carried = [("step", first), ("redrives", job.redrives)]
        return dialogs.ask(visit, step_questions.before_rewinding(job, steps), carried=carried)
    rewind = partial(redrives.from_step, by=visit.operator, redrives=_redrives(visit))
    return _conclude(visit, action, partial(rewind, job.id, first))


def _redrives(visit: Visit) -> int | None:
    typed = visit.request.POST.get("redrives", "")
    return int(typed[:18]) if typed.isdecimal() else None


def _conclude(visit: Visit, action: Action, act: Callable[[], Activity | None]) -> HttpResponse:
    try:
        return dialogs.conclude(visit, action, act())
    except DuplicateJob as error:
        # The error's own text has the key, which this visitor may not be allowed to see.
        pattern = _("Job %(twin)s holds the unique key of job %(job)s.")
        held = say(pattern, twin=JobId(int(error.job_id)), job=JobId(visit.id_in("job")))
        return dialogs.report(visit, say(_("Nothing was done.")) + held, done=False)
    except (InvalidOption, JobNotFound, WrongState) as error:
        return dialogs.report(visit, say("%(why)s", why=str(error)), done=False)


HANDLERS = {
    actions.PUBLISH: _publish,
    actions.REDRIVE_FROM: _on_dead_job,
    actions.SKIP_ROW: _on_dead_job,
}
