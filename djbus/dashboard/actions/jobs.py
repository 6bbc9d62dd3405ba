"""Actions on one job (`?job=`), on the selected ones or on all that match (`?scope=`)."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from django.forms import Form
from django.http import Http404, HttpResponse
from django.utils import timezone

from djbus import actions
from djbus.actions import Action, JobAction
from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit, valid_ids
from djbus.dashboard.actions import cancels, forms
from djbus.dashboard.components import buttons, dialogs, markup
from djbus.insight import activity, questions, step_questions
from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import JobId, Phrase, say
from djbus.insight.health import holdups
from djbus.insight.jobs import commands, filters, hidden_keys, reads, refusals, selections
from djbus.insight.jobs.selections import Selection
from djbus.insight.questions import Question
from djbus.limits import names
from djbus.models import Activity, Job, Step
from djbus.operations import bulk

_NO_FILTERS = ("scope", "state", "only", "exact", "after", "as_of", "most", "deliveries", "zone")
_FORMS: dict[Action, type[Form]] = {
    actions.REDRIVE: forms.RedriveForm,
    actions.EDIT: forms.EditForm,
}


def offered(visit: Visit, states: Sequence[str], *, one_job: bool) -> list[JobAction]:
    """The actions that this visitor could apply to jobs in these states."""
    return [
        action
        for action in actions.ON_JOBS.values()
        if action.in_lists and set(states) & set(action.states) and visit.may(action)
        if one_job or not action.one_at_a_time
    ]


def _perform(visit: Visit, action: JobAction) -> HttpResponse:
    query = visit.request.GET
    if action.one_at_a_time and "job" not in query:
        raise Http404
    if action is actions.CANCEL and (answer := cancels.with_running_jobs(visit)):
        return answer
    at_once = "job" in query and not (action.one_at_a_time or action.destructive)
    at_once = at_once and not _asks_about_steps(action, list(valid_ids(query.getlist("job")[:1])))
    kind = _FORMS.get(action, Form)
    form = kind({}) if at_once else dialogs.form_of(visit, kind, most=query.get("most", ""))
    key = _purged_key(query.dict()) if action is actions.PURGE else None
    with reading() as snapshot:
        selection = _selection(visit, snapshot, action)
        if key:
            # The filter of a key that may not be searched for matches nothing already.
            with suppress(ValueError):
                selection = selection.waiting_on(hidden_keys.resolve(snapshot, key))
        if action.needs_plain_job:
            selection = selection.only_plain()
        if isinstance(form, forms.EditForm):
            form.job = next(iter(reads.load(snapshot, selection.ids, whole=True)), None)
        doubted = _doubt_the_queue(visit, snapshot, form)
        # Older jobs can come to match, by changing state, while the question is on the screen.
        agreed = form.is_valid() and not dialogs.has_grown(visit, lambda: selection.count(snapshot))
        count = 0 if agreed else selection.count(snapshot)
        question = _question(snapshot, action, selection, count, form, key) if count else None
    if question:
        ids = [("id", job) for job in selection.ids]
        carried = [*ids, ("as_of", selection.as_of), ("counted", count), *doubted]
        if selection.reached:
            question = question.followed_by(_unsearched(selection))
            carried.append(("up_to", selection.reached))
        return dialogs.ask(visit, question, form, carried)

    entry = None
    if agreed:
        options = dict(form.cleaned_data)
        chosen = selection.in_batches(options.pop("most", None))
        if isinstance(form, forms.EditForm) and form.job:
            options["before"] = commands.arguments_of(form.job)
        scope = activity.WAITING_ON + key if key else selection.scope
        entry = bulk.apply(action.name, chosen, visit.operator, scope=scope, **options)
    is_whole = entry and not (entry.facts.get("skipped") or selection.spared)
    why = None if is_whole else refusals.explain(action, selection)
    rest = _rest(visit, action, selection, form, entry)
    if entry is None and rest:
        what = say(_("Nothing was done.")) + why + _unsearched(selection)
        return dialogs.report(visit, what, done=False, rest=rest)
    if entry is None:
        why = why or (refusals.already_first(selection) if action is actions.RUN_NOW else None)
        nothing = _("Nothing was done: no chosen job is in a state for that any more.")
        what = say(_("Nothing was done.")) + why if why else say(nothing)
        return dialogs.report(visit, what, done=False)
    what = activity.describe(entry) + why + holdups.after(entry)
    if rest and not entry.facts.get("unfinished"):
        what += _unsearched(selection)
    return dialogs.report(visit, what, done=entry.facts["count"] > 0, rest=rest)


def _doubt_the_queue(visit: Visit, snapshot: Snapshot, form: Form) -> list[tuple[str, str]]:
    """Ask once more about a name that looks misspelt, as a ready job cannot be moved again."""
    queue = form.cleaned_data.get("queue") if form.is_valid() else None
    if not queue or queue == visit.request.POST.get("doubted"):
        return []
    if doubt := holdups.of_misspelt_queue(snapshot, queue):
        form.add_error(
            "queue", markup.words(doubt + say(_("To use it all the same, confirm again.")))
        )
    return [("doubted", queue)] if doubt else []


def _asks_about_steps(action: JobAction, job: list[int]) -> bool:
    """Cutting a sleep short, or running finished steps again, needs a yes even for one job."""
    with reading():
        if action is actions.RUN_NOW:
            return Job.objects.filter(id__in=job, state="scheduled", cause="sleeping").exists()
        return action is actions.ENQUEUE_AGAIN and Step.objects.filter(job_id__in=job).exists()


def _unsearched(selection: Selection) -> Phrase:
    pattern = _(
        "The search has looked from the oldest job up to %(job)s. Newer ones may match too."
    )
    return say(pattern, job=JobId(selection.reached))


def _rest(
    visit: Visit, action: Action, selection: Selection, form: Form, entry: Activity | None
) -> str:
    """A button that goes on after the last job. Starting again could repeat jobs, or pass a cap."""
    facts = entry.facts if entry else {"count": 0}
    after = facts.get("unfinished") or selection.reached
    most = form.cleaned_data.get("most") if form.is_valid() else None
    if not after or most == facts["count"]:
        return ""
    query = {**visit.request.GET.dict(), "after": after, "as_of": selection.as_of}
    if most:
        query["most"] = most - facts["count"]
    return buttons.button(action, "", _("Go on with the rest"), **query)


def _purged_key(query: Mapping[str, object]) -> str | None:
    """The key's stored name, if a purge with these parameters is of just one key's waiters."""
    name = str(query.get("key", ""))
    # "Go on with the rest" adds where it got to.
    asked = {part: one for part, one in query.items() if part not in ("after", "as_of")}
    is_just_that = asked == {"scope": "all", "state": "blocked", "key": name, "deliveries": "1"}
    return name if is_just_that and names.split(name)[0] in names.SHOWN_KINDS else None


def _selection(visit: Visit, snapshot: Snapshot, action: JobAction) -> Selection:
    query, posted = visit.request.GET, visit.request.POST
    if "job" in query:
        return selections.of_ids(action.states, valid_ids(query.getlist("job")[:1]))
    if query.get("scope") == "selected":
        return selections.of_ids(action.states, valid_ids(posted.getlist("id")))
    if query.get("scope") != "all":
        raise Http404
    # The filter must mean what it meant on the page, whatever zone the browser is in.
    with timezone.override(visit.zone):
        chosen = filters.read(snapshot, query.dict(), dead="dead" in action.states)
    if {name for name in query if str(query[name]).strip()} - {*chosen.given, *_NO_FILTERS}:
        # To pass over a filter that does not apply would reach more jobs than were meant.
        return selections.of_ids(action.states, [])
    tab, as_of = query.get("state", "all"), posted.get("as_of") or query.get("as_of")
    # An `after` that is no id leaves no job, rather than every job.
    after = next(valid_ids([query.get("after", "0")]), 10**18)
    stretch = selections.Stretch(after, next(valid_ids(posted.getlist("up_to")), 0))
    return selections.of_filter(snapshot, action.states, tab, chosen, as_of, stretch)


def _question(
    snapshot: Snapshot,
    action: JobAction,
    chosen: Selection,
    count: int,
    form: Form,
    key: str | None,
) -> Question:
    if action is actions.EDIT:
        [job] = reads.load(snapshot, chosen.ids, whole=True)
        form.initial["payload"] = commands.editable(job)
    if key:
        shown = privacy.key_text(names.split(key)[1])
        question = questions.before(actions.PURGE_WAITERS, count, key=shown)
    else:
        question = step_questions.before_jobs(snapshot, action, chosen, count)
    if form.is_valid():
        return question.preceded_by(say(_("More jobs match by now, so nothing was done yet.")))
    return question


HANDLERS = {one: _perform for one in actions.ON_JOBS.values() if one is not actions.CANCEL_GRAPH}
