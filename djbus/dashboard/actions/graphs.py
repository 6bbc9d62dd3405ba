"""Cancelling every job that is joined to one by dependencies: `cancel/?graph=<id>`."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import buttons, dialogs
from djbus.dashboard.components.dialogs import Question
from djbus.insight import activity
from djbus.insight.base.wording import JobId, number, say
from djbus.operations import graphs


def button(job: int, label: str = "") -> SafeString:
    return buttons.button("cancel", label or _("Cancel whole graph"), graph=job)


def cancel(visit: Visit, by: str) -> HttpResponse:
    job, counted = visit.id_in("graph"), visit.request.POST.get("counted", "")
    live = graphs.live(job)
    has_grown = counted.isdecimal() and len(live) > int(counted[:18])
    if live and (has_grown or not dialogs.is_answered(visit)):
        return dialogs.ask(visit, _question(job, len(live), has_grown=has_grown))
    if (entry := graphs.cancel(live, by, scope=f"{activity.GRAPH_OF}{job}")) is None:
        nothing = say(_("Nothing was done: no job of that graph waits or runs any more."))
        return dialogs.report(visit, nothing, done=False)
    rest = button(job, _("Go on with the rest")) if entry.facts.get("unfinished") else ""
    return dialogs.report(visit, activity.describe(entry), rest=rest)


def _question(job: int, count: int, *, has_grown: bool) -> Question:
    title = ngettext(
        "Cancel the %(n)s job of this graph that waits or runs?",
        "Cancel the %(n)s jobs of this graph that wait or run?",
        count,
    )
    pattern = _(
        "This takes every job that is joined to job %(job)s by dependencies, in either direction, "
        "drawn or not. Waiting jobs never run, and running ones are told to stop. Finished and "
        "dead jobs stay as they are."
    )
    consequence = say(pattern, job=JobId(job))
    if has_grown:
        consequence = say(_("The graph has grown by now, so nothing was done yet.")) + consequence
    verb, form = _("Cancel the graph"), forms.Confirmation()
    return Question(
        title % {"n": number(count)}, consequence, verb, True, form, [("counted", count)]
    )
