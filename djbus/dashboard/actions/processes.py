"""Quieting and stopping a process (`?process=`), and asking for a job's stack (`?job=`)."""

from django.http import HttpResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext as _
from djbus.conf.language import pgettext
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import buttons, dialogs
from djbus.dashboard.components.dialogs import Question
from djbus.insight import activity
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import say
from djbus.insight.jobs import questions
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Member
from djbus.operations import processes

ACTIONS = ("process_quiet", "process_unquiet", "process_stop", "stack")


def buttons_for(member: Member) -> SafeString:
    is_leaving = member.status in ("silent", "draining") or member.wish == "stop"
    if member.role not in ("supervisor", "worker") or is_leaving:
        return SafeString()
    quiet = pgettext("a button", "Quiet")
    verb, label = ("unquiet", _("Resume")) if member.wish == "quiet" else ("quiet", quiet)
    return format_html(
        "{} {}",
        buttons.button(f"process_{verb}", label, member.id, process=member.id),
        buttons.button("process_stop", _("Stop"), member.id, process=member.id),
    )


def perform(visit: Visit, name: str, by: str) -> HttpResponse:
    if name == "stack":
        return _stack(visit)
    with reading() as snapshot:
        member = fleet.read(snapshot).by_id.get(visit.request.GET.get("process", ""))
    if member and name == "process_stop" and not dialogs.is_answered(visit):
        title, what = questions.before_stopping(member)
        return dialogs.ask(visit, Question(title, what, _("Stop"), True, forms.Confirmation()))
    if member and (entry := processes.wish(member.id, name.removeprefix("process_"), by)):
        return dialogs.report(visit, activity.describe(entry))
    return dialogs.report(visit, say(_("That process has ended, or is ending.")), done=False)


def _stack(visit: Visit) -> HttpResponse:
    if processes.ask_for_stack(visit.id_in("job")):
        return dialogs.report(
            visit, say(_("Asked its worker. The stack appears here in a moment."))
        )
    return dialogs.report(visit, say(_("The job is not running any more.")), done=False)
