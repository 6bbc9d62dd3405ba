"""Actions on one job (`?job=`), on the selected ones or on all that match (`?scope=`)."""

from collections.abc import Sequence

from django import forms as django_forms
from django.http import Http404, HttpResponse

from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms, graphs, locks
from djbus.dashboard.components import buttons, dialogs
from djbus.dashboard.components.dialogs import Question
from djbus.insight import activity
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import say
from djbus.insight.jobs import commands, filters, questions, refusals, selections
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs.questions import Action
from djbus.insight.jobs.selections import Selection
from djbus.models import Activity
from djbus.operations import bulk

_NO_FILTERS = ("scope", "state", "only", "exact", "after", "as_of", "most", "deliveries")
# A delivery is replayed, or edited as an event.
_NOT_FOR_DELIVERIES = ("edit", "enqueue_again")
_FORMS: dict[str, type[django_forms.Form]] = {"redrive": forms.RedriveForm, "edit": forms.EditForm}
ACTIONS = questions.ACTIONS


def offered(visit: Visit, states: Sequence[str], *, one_job: bool) -> list[str]:
    """The actions that this visitor could apply to jobs in these states."""
    hidden = {"purge"} if one_job and visit.sees_payloads else {"purge", "edit"}
    fitting = (name for name, action in ACTIONS.items() if set(states) & set(action.states))
    return [name for name in fitting if name not in hidden and visit.may_operate]


def perform(visit: Visit, name: str, by: str) -> HttpResponse:
    if name == "cancel" and "graph" in visit.request.GET:
        return graphs.cancel(visit, by)
    action, one_job = ACTIONS[name], "job" in visit.request.GET
    if name == "edit" and not one_job:
        raise Http404
    at_once = one_job and name != "edit" and name not in buttons.DESTRUCTIVE
    kind = _FORMS.get(name, forms.Confirmation)
    form = kind({}) if at_once else dialogs.form_of(visit, kind, **_left(visit))
    key = locks.purged_key(visit.request.GET.dict()) if name == "purge" else None
    with reading() as snapshot:
        selection = _selection(visit, snapshot, action)
        if key:
            selection = selection.waiting_on(key)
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
        scope = activity.WAITING_ON + key if key else selection.scope
        entry = bulk.apply(name, chosen, by, scope=scope, **options)
    is_whole = entry and not (entry.facts.get("skipped") or selection.spared_deliveries)
    why = None if is_whole else refusals.explain(name, selection)
    if entry is None:
        nothing = _("Nothing was done: no chosen job is in a state for that any more.")
        what = say(_("Nothing was done.")) + why if why else say(nothing)
        return dialogs.report(visit, what, done=False)
    rest = _rest(visit, name, selection, form, entry) if entry.facts.get("unfinished") else ""
    what = activity.describe(entry) + why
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
        [job] = job_reads.load(snapshot, selection.ids, whole=True)
        form.initial["payload"] = commands.editable(job.task, job.payload or "")
    title, consequence = action.ask(snapshot, selection, count)
    verb = _("Cancel the jobs") if name in ("cancel", "stop") and count > 1 else action.label
    verb = _("Cancel the job") if name in ("cancel", "stop") and count == 1 else verb
    if key:
        title, consequence, verb = locks.purge_in_words(key, count)
    if form.is_valid():
        consequence = say(_("More jobs match by now, so nothing was done yet.")) + consequence
    carried = [*(("id", job) for job in selection.ids), ("as_of", selection.as_of)]
    carried.append(("counted", count))
    return Question(title, consequence, verb, name in buttons.DESTRUCTIVE, form, carried)
