"""Pause, resume and delete."""

from django.http import Http404, HttpResponse
from django.utils.translation import gettext as _

from djbus.conf import values
from djbus.dashboard import dialogs, forms, links
from djbus.dashboard.access import Visit
from djbus.dashboard.dialogs import Question
from djbus.exceptions import WrongState
from djbus.insight import history
from djbus.insight.wording import Name, say
from djbus.operations import queues


def _pause(visit: Visit, queue: str, by: str) -> HttpResponse:
    form = dialogs.form_of(visit, forms.PauseForm)
    if form.is_valid():
        entry = queues.pause_on_record(queue, form.cleaned_data["reason"], None, by)
        return dialogs.report(visit, history.describe(entry))
    title = _("Pause the queue “%(queue)s”?") % {"queue": queue}
    consequence = _("Running jobs finish. No other starts, though new ones can be enqueued.")
    return dialogs.ask(visit, Question(title, consequence, _("Pause"), False, form))


def _resume(visit: Visit, queue: str, by: str) -> HttpResponse:
    if entry := queues.resume_on_record(queue, by):
        return dialogs.report(visit, history.describe(entry))
    return dialogs.report(visit, say(_("%(queue)s was not paused."), queue=Name(queue)), done=False)


def _delete(visit: Visit, queue: str, by: str) -> HttpResponse:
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
    return dialogs.report(visit, history.describe(entry), go_to=links.to("queues"))


ACTIONS = {"pause": _pause, "resume": _resume, "delete": _delete}


def perform(visit: Visit, name: str, by: str) -> HttpResponse:
    try:
        queue = values.name(visit.request.GET.get("queue"))
    except ValueError:
        raise Http404 from None
    return ACTIONS[name](visit, queue, by)
