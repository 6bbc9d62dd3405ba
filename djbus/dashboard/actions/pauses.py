"""Pausing and resuming a `?queue=`, a `?task=` or a `?subscriber=`, and deleting a queue."""

from django.http import Http404, HttpResponse
from django.utils.safestring import SafeString

from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.dashboard import links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import buttons, dialogs
from djbus.dashboard.components.dialogs import Question
from djbus.exceptions import WrongState
from djbus.insight import activity
from djbus.insight.base.wording import Name, last_word, say
from djbus.operations import pauses, queues
from djbus.operations.pauses import Subject


def task_button(task: str, *, is_paused: bool) -> SafeString:
    action, label = ("resume", _("Resume task")) if is_paused else ("pause", _("Pause task"))
    return buttons.button(action, label, task, task=task)


def subscriber_button(name: str, *, is_paused: bool, among_others: bool = False) -> SafeString:
    labels = (_("Pause"), _("Resume"))
    if among_others:
        labels = (_("Pause subscriber"), _("Resume subscriber"))
    action = "resume" if is_paused else "pause"
    return buttons.button(action, labels[is_paused], name, subscriber=name)


def _pause(visit: Visit, subject: Subject, by: str) -> HttpResponse:
    form = dialogs.form_of(visit, forms.PauseForm)
    if form.is_valid():
        reason, until = form.cleaned_data["reason"], form.cleaned_data["until"]
        return dialogs.report(
            visit, activity.describe(pauses.pause_on_record(subject, reason, until, by))
        )
    if subject.kind == "queue":
        title = _("Pause the queue “%(queue)s”?") % {"queue": subject.name}
        consequence = say(
            _("Running jobs finish. No other starts, though new ones can be enqueued.")
        )
    elif "subscriber" in visit.request.GET:
        title = _("Pause the subscriber “%(name)s”?") % {"name": last_word(subject.name)}
        pattern = _("%(name)s still gets deliveries, and they wait. Other subscribers go on.")
        consequence = say(pattern, name=Name(subject.name))
    else:
        title = _("Pause the task “%(task)s”?") % {"task": last_word(subject.name)}
        pattern = _("Running jobs of %(task)s finish, and its others wait. Their queues go on.")
        consequence = say(pattern, task=Name(subject.name))
    return dialogs.ask(visit, Question(title, consequence, _("Pause"), False, form))


def _resume(visit: Visit, subject: Subject, by: str) -> HttpResponse:
    if entry := pauses.resume_on_record(subject, by):
        return dialogs.report(visit, activity.describe(entry))
    refusal = say(_("%(name)s was not paused."), name=Name(subject.name))
    return dialogs.report(visit, refusal, done=False)


def _delete(visit: Visit, subject: Subject, by: str) -> HttpResponse:
    queue = subject.name
    if not dialogs.is_answered(visit):
        title = _("Delete the queue “%(queue)s”?") % {"queue": queue}
        consequence = _("Any pause ends. It is listed only while a job or a worker group names it.")
        question = Question(title, consequence, _("Delete"), True, forms.Confirmation())
        return dialogs.ask(visit, question)
    try:
        entry = queues.delete(queue, by)
    except WrongState:
        refusal = _("%(queue)s still has waiting or running jobs, so it was not deleted.")
        return dialogs.report(visit, say(refusal, queue=Name(queue)), done=False)
    return dialogs.report(visit, activity.describe(entry), go_to=links.to("queues"))


ACTIONS = {"pause": _pause, "resume": _resume, "delete": _delete}


def perform(visit: Visit, name: str, by: str) -> HttpResponse:
    query = visit.request.GET
    of_task = [one for one in ("task", "subscriber") if one in query and name != "delete"]
    kind, parameter = ("task", of_task[0]) if of_task else ("queue", "queue")
    try:
        subject = Subject(kind, values.name(query.get(parameter)))
    except ValueError:
        raise Http404 from None
    return ACTIONS[name](visit, subject, by)
