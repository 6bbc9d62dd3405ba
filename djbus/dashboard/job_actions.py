"""Actions on one job (`?job=`), on the selected ones or on all that match (`?scope=`)."""

from collections.abc import Sequence
from typing import NamedTuple

from django import forms as django_forms
from django.http import Http404, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext_lazy

from djbus.dashboard import buttons, dialogs, forms, graph_actions, lock_actions
from djbus.dashboard.access import Visit
from djbus.dashboard.dialogs import Question
from djbus.insight import commands, filters, history, jobs, refusals, selections
from djbus.insight.jobs import FINISHED, WAITING
from djbus.insight.selections import Selection
from djbus.insight.snapshot import Snapshot, reading
from djbus.insight.wording import number, say
from djbus.models import Activity
from djbus.operations import bulk

_NO_FILTERS = ("scope", "state", "only", "exact", "after", "as_of", "most", "deliveries")
# A delivery is replayed, or edited as an event.
_NOT_FOR_DELIVERIES = ("edit", "enqueue_again")


class Action(NamedTuple):
    label: object
    states: Sequence[str]
    question: str
    consequence: object
    form: type[django_forms.Form] = forms.Confirmation


def _counted(one: str, many: str) -> str:
    return ngettext_lazy(one, many, "count")  # type: ignore[return-value]


ACTIONS = {
    "run_now": Action(
        gettext_lazy("Run now"),
        ("ready", "scheduled", "retrying"),
        _counted("Run %(n)s job now?", "Run %(n)s jobs now?"),
        gettext_lazy("They skip their delay, and go first among the jobs of their priority."),
    ),
    "cancel": Action(
        gettext_lazy("Cancel"),
        WAITING,
        _counted("Cancel %(n)s waiting job?", "Cancel %(n)s waiting jobs?"),
        gettext_lazy("A cancelled job never runs. It stays on record, under Finished."),
    ),
    "stop": Action(
        gettext_lazy("Cancel"),
        ("running",),
        _counted("Cancel %(n)s running job?", "Cancel %(n)s running jobs?"),
        gettext_lazy(
            "Each is told, and is interrupted if it does not stop. It is not retried, and what it "
            "has done so far stays done."
        ),
    ),
    "enqueue_again": Action(
        gettext_lazy("Enqueue again"),
        FINISHED,
        _counted("Enqueue %(n)s finished job again?", "Enqueue %(n)s finished jobs again?"),
        gettext_lazy("Each gets a new job with the same task and arguments."),
    ),
    "redrive": Action(
        gettext_lazy("Redrive"),
        ("dead",),
        _counted("Redrive %(n)s dead job?", "Redrive %(n)s dead jobs?"),
        gettext_lazy("Each runs again under its own id, with all its attempts."),
        forms.RedriveForm,
    ),
    "edit": Action(
        gettext_lazy("Edit and redrive"),
        ("dead",),
        _counted("Edit and redrive %(n)s dead job", "Edit and redrive %(n)s dead jobs"),
        gettext_lazy("It runs again with these arguments. The old ones are not kept."),
        forms.EditForm,
    ),
    "discard": Action(
        gettext_lazy("Discard"),
        ("dead",),
        _counted("Discard %(n)s dead job?", "Discard %(n)s dead jobs?"),
        gettext_lazy("A discarded job cannot be redriven. It stays on record, under Finished."),
    ),
    "purge": Action(
        gettext_lazy("Purge"),
        WAITING,
        _counted("Purge %(n)s waiting job?", "Purge %(n)s waiting jobs?"),
        gettext_lazy("Waiting jobs are discarded, whatever they wait for. Running jobs go on."),
    ),
}


def offered(visit: Visit, states: Sequence[str], *, one_job: bool) -> list[str]:
    """The actions that this visitor could apply to jobs in these states."""
    hidden = {"purge"} if one_job and visit.sees_payloads else {"purge", "edit"}
    fitting = (name for name, action in ACTIONS.items() if set(states) & set(action.states))
    return [name for name in fitting if name not in hidden and visit.may_operate]


def perform(visit: Visit, name: str, by: str) -> HttpResponse:
    if name == "cancel" and "graph" in visit.request.GET:
        return graph_actions.cancel(visit, by)
    action, one_job = ACTIONS[name], "job" in visit.request.GET
    if name == "edit" and not one_job:
        raise Http404
    at_once = one_job and name != "edit" and name not in buttons.DESTRUCTIVE
    form = action.form({}) if at_once else dialogs.form_of(visit, action.form, **_left(visit))
    key = lock_actions.purged_key(visit.request.GET.dict()) if name == "purge" else None
    with reading() as snapshot:
        selection = _selection(visit, snapshot, action)
        if name in _NOT_FOR_DELIVERIES:
            selection = selection.without_deliveries()
        if isinstance(form, forms.EditForm) and selection.ids:
            form.job = selection.ids[0]
        agreed = form.is_valid() and not _has_grown(visit, snapshot, selection)
        question = None if agreed else _question(snapshot, name, selection, form, key)
    if question:
        return dialogs.ask(visit, question)

    entry = None
    if agreed:
        options = dict(form.cleaned_data)
        chosen = selection.in_batches(options.pop("most", None))
        scope = history.WAITING_ON + key if key else selection.scope
        entry = bulk.apply(name, chosen, by, scope=scope, **options)
    is_whole = entry and not (entry.facts.get("skipped") or selection.spared_deliveries)
    why = None if is_whole else refusals.explain(name, selection)
    if entry is None:
        nothing = _("Nothing was done: no chosen job is in a state for that any more.")
        what = say(_("Nothing was done.")) + why if why else say(nothing)
        return dialogs.report(visit, what, done=False)
    rest = _rest(visit, name, selection, form, entry) if entry.facts.get("unfinished") else ""
    what = history.describe(entry) + why
    return dialogs.report(visit, what, done=entry.facts["count"] > 0, rest=rest)


def _has_grown(visit: Visit, snapshot: Snapshot, selection: Selection) -> bool:
    """Older jobs can come to match, by changing state, while the question is on the screen."""
    counted = visit.request.POST.get("counted", "")
    return counted.isdecimal() and selection.count(snapshot) > int(counted[:18])


def _rest(
    visit: Visit, name: str, selection: Selection, form: django_forms.Form, entry: Activity
) -> str:
    """Starting again would repeat an action that leaves its jobs matching, and overrun a cap."""
    query = {
        **visit.request.GET.dict(),
        "after": entry.facts["unfinished"],
        "as_of": selection.as_of,
    }
    if most := form.cleaned_data.get("most"):
        query["most"] = most - entry.facts["count"]
    return buttons.button(name, _("Go on with the rest"), **query)


def _left(visit: Visit) -> dict[str, str]:
    return {"most": visit.request.GET.get("most", "")}


def _selection(visit: Visit, snapshot: Snapshot, action: Action) -> Selection:
    query, posted = visit.request.GET, visit.request.POST
    if "job" in query:
        return selections.of_ids(action.states, query.getlist("job")[:1])
    if query.get("scope") == "selected":
        return selections.of_ids(action.states, posted.getlist("id"))
    if query.get("scope") != "all":
        raise Http404
    chosen = filters.read(snapshot, query.dict(), dead="dead" in action.states)
    if {name for name in query if str(query[name]).strip()} - {*chosen.given, *_NO_FILTERS}:
        # To pass over a filter that does not apply would reach more jobs than were meant.
        return selections.of_ids(action.states, [])
    tab, as_of = query.get("state", "all"), posted.get("as_of") or query.get("as_of")
    selection = selections.of_filter(snapshot, action.states, tab, chosen, as_of)
    return selection.after(query.get("after", "0"))


def _question(
    snapshot: Snapshot, name: str, selection: Selection, form: django_forms.Form, key: str | None
) -> Question | None:
    action = ACTIONS[name]
    if not (count := selection.count(snapshot)):
        return None
    if name == "edit":
        [job] = jobs.load(snapshot, selection.ids, whole=True)
        form.initial["payload"] = commands.editable(job.task, job.payload or "")
    title = action.question % {"count": count, "n": number(count)}
    consequence = say("%(what)s", what=action.consequence)
    if selection.scope:
        consequence = say(_("All that match %(scope)s."), scope=selection.scope) + consequence
    verb = _("Cancel the jobs") if name in ("cancel", "stop") and count > 1 else action.label
    verb = _("Cancel the job") if name in ("cancel", "stop") and count == 1 else verb
    if key:
        title, consequence, verb = lock_actions.purge_in_words(key, count)
    if form.is_valid():
        consequence = say(_("More jobs match by now, so nothing was done yet.")) + consequence
    carried = [*(("id", job) for job in selection.ids), ("as_of", selection.as_of)]
    carried.append(("counted", count))
    return Question(title, consequence, verb, name in buttons.DESTRUCTIVE, form, carried)
