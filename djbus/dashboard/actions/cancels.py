"""Cancelling chosen jobs of which some are running. Those are asked to stop."""

from collections.abc import Sequence

from django.http import HttpResponse

from djbus import actions
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.dashboard.access import Visit, valid_ids
from djbus.dashboard.components import dialogs
from djbus.insight import activity, questions
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import number, say
from djbus.insight.jobs import selections
from djbus.operations import bulk


def with_running_jobs(visit: Visit) -> HttpResponse | None:
    """None if no chosen job is running. Only those that the question counted are stopped."""
    query, posted = visit.request.GET, visit.request.POST
    named = query.getlist("job")[:1] or posted.getlist("id") * (query.get("scope") == "selected")
    chosen = selections.of_ids((*actions.CANCEL.states, "running"), valid_ids(named))
    if dialogs.is_answered(visit):
        running = set(valid_ids(posted.getlist("running"))).intersection(chosen.ids)
        return _cancel(visit, chosen.ids, running) if running else None
    with reading() as snapshot:
        states = dict(chosen.jobs.values_list("id", "state"))
        if not (running := {job for job in states if states[job] == "running"}):
            return None
        question = questions.before_jobs(snapshot, actions.STOP, chosen, len(states))
    if len(running) < len(states):
        title = ngettext("Cancel %(n)s job?", "Cancel %(n)s jobs?", len(states))
        pattern = ngettext(
            "Those that wait never run. %(n)s is running.",
            "Those that wait never run. %(n)s are running.",
            len(running),
        )
        question = question._replace(title=title % {"n": number(len(states))})
        question = question.preceded_by(say(pattern, n=number(len(running))))
    carried = [*(("id", job) for job in chosen.ids), *(("running", job) for job in running)]
    return dialogs.ask(visit, question, carried=carried)


def _cancel(visit: Visit, ids: Sequence[int], running: set[int]) -> HttpResponse:
    action = actions.CANCEL if set(ids) - running else actions.STOP
    if entry := bulk.apply(action.name, [ids], visit.operator, running=running):
        return dialogs.report(visit, activity.describe(entry))
    nothing = _("Nothing was done: no chosen job is in a state for that any more.")
    return dialogs.report(visit, say(nothing), done=False)
