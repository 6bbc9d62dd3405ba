"""The runs of deploy and recurring entries, with what became of their jobs."""

import copy
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import QuerySet

from djbus.conf.language import gettext as _
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.deploy import continuations
from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import JobId, Moment, Phrase, duration, last_word, say
from djbus.insight.jobs import commands, payloads, steps
from djbus.insight.jobs.reasons import explain, step_reasons
from djbus.models import Declaration
from djbus.models.entries import DeployTaskRun, RecurringTaskRun, Run
from djbus.store.arrays import integers
from djbus.tasks.commands import run_command
from djbus.tasks.serialization.secret_arguments import KIND, SecretArguments
from djbus.tasks.serialization.secret_values import Scrubber

R = TypeVar("R", bound=Run)

_LONGEST_CALL = 200
_PROGRESS = ("done", "total", "seconds_left", "attempt", "row")


class RunView(NamedTuple, Generic[R]):
    run: R
    # The state of the run's job, or "ended" if the job is gone and its outcome unrecorded.
    state: str
    phrase: Phrase
    job_is_kept: bool
    # If the job has succeeded, how long it ran and when it ended.
    seconds: float | None = None
    finished: Moment | None = None
    # Whether `run` has the job and the outcome of a continuation in place of its own.
    is_continued: bool = False
    # The facts of the job's reason that say how far it is.
    progress: Mapping[str, Any] = {}
    # The rows that its job succeeded without.
    skipped_rows: Phrase | None = None


def recorded(model: type[R], key: str) -> QuerySet[R]:
    chosen: QuerySet[R] = model.objects.filter(key=key) if key else model.objects.all()
    if model is DeployTaskRun:
        return chosen.exclude(occasion__startswith=continuations.OCCASION)
    return chosen


def page(
    model: type[R], snapshot: Snapshot, key: str, number: int, size: int = PAGE_SIZE
) -> Page[RunView[R]]:
    """Read a page of runs, the newest first. An empty `key` gives those of every entry."""
    found: Page[R] = Page.cut(recorded(model, key).order_by("-id"), number, size)
    return found.showing(with_jobs(snapshot, found.rows))


def with_jobs(snapshot: Snapshot, runs: Sequence[R]) -> list[RunView[R]]:
    continued = _continued(runs)
    runs = [continued.get(run.id, run) for run in runs]
    by_id = explain.by_id(snapshot, [run.job_id for run in runs if run.job_id])
    stepped = {
        job.id: job.scrub
        for job, _reason in by_id.values()
        if job.steps and job.state == "succeeded"
    }
    notable = steps.first_and_skipping(snapshot, stepped)
    views: list[RunView[Any]] = []
    for run in runs:
        if isinstance(run, RecurringTaskRun) and run.skipped:
            views.append(RunView(run, "skipped", _skipped(run, snapshot.now), False))
            continue
        if run.id in continued and run.job_id is None:
            phrase = say(_("Its job has committed, and is running its on_commit hooks."))
            views.append(RunView(run, "running", phrase, False))
            continue
        if explained := by_id.get(run.job_id or 0):
            job = explained.job
            facts = explained.reason.facts
            progress = {name: facts[name] for name in _PROGRESS if name in facts}
            view = RunView(run, job.state, explained.reason.phrase, True, progress=progress)
            began, ended = job.started_at, job.finished_at
            if found := notable.get(job.id):
                # The job's own start is that of its last stretch of running.
                began, rows = found[0].started_at, step_reasons.skipped(found)
                view = view._replace(phrase=view.phrase + rows, skipped_rows=rows)
        else:
            view = RunView(run, run.outcome or "ended", _of_record(run, snapshot), False)
            began, ended = run.started_at, run.finished_at
        if run.id in continued:
            view, began = view._replace(is_continued=True), run.started_at or run.at
        if view.state == "succeeded" and began and ended:
            seconds = (ended - began).total_seconds()
            view = view._replace(seconds=seconds, finished=Moment(ended, snapshot.now))
        views.append(view)
    return views


def _continued(runs: Sequence[R]) -> dict[int, R]:
    """By id, a copy of each run that a continuation stands for."""
    by_id = {run.id: run for run in runs if isinstance(run, DeployTaskRun)}
    [rows] = Caller().run(Call("deploy_standing", [integers(list(by_id))])) if by_id else [[]]
    copies: dict[int, R] = {}
    for number, job, _state, outcome, finished_at in rows:
        if job != by_id[number].job_id:
            run = copies[number] = copy.copy(by_id[number])
            run.job_id, run.outcome, run.finished_at = job, outcome, finished_at
    return copies


def _skipped(run: RecurringTaskRun, now: datetime) -> Phrase:
    first, last = Moment(run.first_tick or now, now), Moment(run.tick or now, now)
    if run.first_tick == run.tick:
        which = say(_("The tick due %(last)s was skipped"), last=last)
    else:
        which = say(_("The ticks from %(first)s to %(last)s were skipped"), first=first, last=last)
    if run.skipped == "overlap":
        pattern = _("%(which)s, as job %(job)s had not ended.")
        return say(pattern, which=which, job=JobId(run.behind or 0))
    return say(_("%(which)s, as no scheduler could fire in time."), which=which)


def _of_record(run: Run, snapshot: Snapshot) -> Phrase:
    gone = say(_("The job is no longer kept."))
    if run.finished_at is None:
        return gone
    when = Moment(run.finished_at, snapshot.now)
    if run.outcome == "succeeded" and run.started_at:
        took = duration((run.finished_at - run.started_at).total_seconds(), exact=True)
        return say(_("Succeeded %(when)s, in %(time)s."), when=when, time=took) + gone
    return say(_("Ended %(when)s."), when=when) + gone


def by_operator(by: str) -> Phrase:
    return say(_("Run now, by %(by)s"), by=by) if by else say(_("Run now"))


def disabled(by: str, when: Moment) -> Phrase:
    pattern = _("Disabled by %(by)s %(when)s.") if by else _("Disabled %(when)s.")
    return say(pattern, by=by, when=when)


@remembered
def _declared_parameters(snapshot: Snapshot) -> dict[str, Any]:
    in_force = Declaration.objects.filter(kind=KIND, in_force=True)
    return dict(in_force.values_list("key", "definition"))


def error_of(snapshot: Snapshot, definition: Mapping[str, Any], error: str) -> str:
    """An entry's error without its secret arguments, which an earlier version left in it."""
    task, payload = definition["call"]["task"], definition["call"]["payload"]
    secret = SecretArguments.find(task, _declared_parameters(snapshot).get(task))
    return Scrubber(secret, payload)(error)


def call_of(definition: Mapping[str, Any], *, payloads_from: Snapshot | None) -> str:
    """Show what an entry runs, on one line, as `send(7)` or as a command line.

    Its arguments are shown only given a snapshot, from which to learn which of them are secret.
    """
    task, payload = definition["call"]["task"], definition["call"]["payload"]
    declared = _declared_parameters(payloads_from) if payloads_from else {}
    secret = SecretArguments.find(task, declared.get(task))
    if task == run_command.module_path:
        name_alone = json.dumps([json.loads(payload)[0][:1], {}])
        shown = payload if payloads_from else name_alone
        call = commands.arguments(task, shown, secret, _LONGEST_CALL)
    elif payloads_from:
        call = f"{last_word(task)}({payloads.arguments(payload, secret, _LONGEST_CALL)})"
    else:
        return last_word(task)
    return " ".join(line.strip() for line in call.split("\n"))
