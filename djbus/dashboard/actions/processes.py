"""Quieting and stopping a process (`?process=`), and asking for a job's stack (`?job=`)."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus import actions
from djbus.actions import Action
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, dialogs, markup
from djbus.insight import questions
from djbus.insight.base.snapshot import reading
from djbus.insight.processes import fleet, orders
from djbus.operations import processes


def process_buttons(member: fleet.Member) -> SafeString:
    is_leaving = member.status in ("silent", "draining") or member.command == "stop"
    if member.role not in ("supervisor", "worker") or is_leaving:
        return SafeString()
    switch = actions.PROCESS_UNQUIET if member.command == "quiet" else actions.PROCESS_QUIET
    offered = (switch,) if member.has_ended else (switch, actions.PROCESS_STOP)
    return markup.spaced(buttons.button(one, member.id, process=member.id) for one in offered)


def _command(visit: Visit, action: Action) -> HttpResponse:
    with reading() as snapshot:
        members, order = fleet.read(snapshot), action.name.removeprefix("process_")
    if (member := members.by_id.get(visit.request.GET.get("process", ""))) is None:
        return dialogs.conclude(visit, action, None)
    if why := orders.refusal(members, member, order) or orders.needless(member, order):
        return dialogs.report(visit, why, done=False)
    if action is actions.PROCESS_STOP and not dialogs.is_answered(visit):
        return dialogs.ask(visit, questions.before_stopping(member))
    entry = processes.send_command(member.id, order, visit.operator)
    return dialogs.conclude(visit, action, entry)


def _stack(visit: Visit, action: Action) -> HttpResponse:
    if processes.ask_for_stack(visit.id_in("job")):
        return dialogs.report(visit, questions.phrase(action.report))
    return dialogs.conclude(visit, action, None)


HANDLERS = {
    actions.PROCESS_QUIET: _command,
    actions.PROCESS_UNQUIET: _command,
    actions.PROCESS_STOP: _command,
    actions.STACK: _stack,
}
