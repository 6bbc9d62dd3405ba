"""Rescue: storing, logging and signalling what becomes of the jobs of a process that is gone."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from djbus import conf, signals
from djbus.db import Call, Link
from djbus.exceptions import JobTimeout, WorkerLost
from djbus.limits import breakers
from djbus.runtime.process import refusals
from djbus.store import hints, records
from djbus.store.arrays import texts
from djbus.store.fleet.processes import Orphan, RunningJob
from djbus.store.outcomes import Failure, Setback
from djbus.tasks.execution import breaker_input, retry_policy
from djbus.tasks.reporting import job_log, job_signals, operator_signals
from djbus.tasks.serialization.errors import class_path

logger = logging.getLogger("djbus")

_MOST_LINES = 50
_ITEMS_LOST = " and %s more items were lost; they rerun in smaller chunks, with no attempt spent"


class Stored(NamedTuple):
    # The setbacks that were not fenced or locked, and the jobs that ended as cancelled instead.
    setbacks: list[Setback]
    cancelled: set[int]
    breaker_changes: list[breakers.Change]
    # PostgreSQL refused a setback, so its job is still running.
    was_refused: bool = False

    @property
    def needs_signals(self) -> bool:
        return bool(self.cancelled) or any(one.started is not None for one in self.setbacks)


def setbacks_of(link: Link, orphans: Sequence[Orphan]) -> dict[RunningJob, Setback]:
    """A host that was lost as it drained was killed for being slow to stop, and blames no job."""
    if not orphans:
        return {}
    [rows] = link.run(Call("draining_hosts", [texts({one.process for one in orphans})]))
    drained, setbacks = {process for (process,) in rows}, {}
    for job, process, revision in orphans:
        if process in drained and not job.runs_once:
            setbacks[job] = Setback(job.id, job.claim, "unstarted", started=0)
        else:
            how = f"Process {process} stopped answering"
            setbacks[job] = retry_policy.after_crash(job, how, revision)
    for process in drained:
        logger.warning("Process %s was lost as its host drained; no job is blamed.", process)
    return setbacks


def store(link: Link, setbacks: Mapping[RunningJob, Setback]) -> Stored:
    outcome_batch, was_refused = refusals.settle(link, list(setbacks.values()), "")
    sent = {one.id: one for one in outcome_batch.outcomes if isinstance(one, Setback)}
    stored = {job: sent[job.id] for job in setbacks if job.id in outcome_batch.written}
    lost = [
        (job, setback, setback.failure)
        for job, setback in stored.items()
        if setback.failure and job.id not in outcome_batch.cancelled
    ]
    _log(lost)
    hints.send(link, outcome_batch.hints)
    # The items of a stuck chunk have one and the same error, and count as one failure.
    stuck = {
        failure if setback.chunk_most else job.id: job
        for job, setback, failure in sorted(lost, reverse=True)
        if _timed_out(setback) and setback.kind != "discarded"
    }
    changes = _report_to_breaker(link, sorted(stuck.values()))
    return Stored(list(stored.values()), outcome_batch.cancelled, changes, was_refused)


def _log(lost: Sequence[tuple[RunningJob, Setback, Failure]]) -> None:
    """Each job has a line, but the items of a task's chunks share one."""
    lines: dict[object, list[tuple[RunningJob, Setback, Failure]]] = {}
    for job, setback, failure in sorted(lost):
        key = (job.task, setback.chunk_most, failure.message) if setback.chunk_most else job.id
        lines.setdefault(key, []).append((job, setback, failure))
    for index, [(job, setback, failure), *others] in enumerate(lines.values()):
        dead = setback.kind == "dead"
        next_step = "it runs again, with no attempt spent"
        if setback.kind == "failed":
            next_step = f"next attempt in {setback.delay:.1f} s"
        elif setback.kind in ("dead", "discarded"):
            next_step = f"it is {setback.kind}"
        what = _ITEMS_LOST if others else f", attempt %s, was lost; {next_step}"
        if dead or index < _MOST_LINES:
            job_log.write(
                logging.ERROR if dead else logging.WARNING,
                f"Job %s {job_log.literal(job.task)}{what}. %s",
                *(job.id, len(others) or job.attempt, failure.message),
                extra=job_log.facts(job) | ({"is_dead": True} if dead else {}),
                exc_info=job_log.JobDied(job.task, failure.error_class) if dead else None,
            )
    if len(lines) > _MOST_LINES:
        logger.warning("%s jobs were lost in all; each has it on record.", len(lost))


def _timed_out(setback: Setback) -> bool:
    return setback.failure is not None and setback.failure.error_class == class_path(JobTimeout)


def _report_to_breaker(link: Link, timed_out: list[RunningJob]) -> list[breakers.Change]:
    """Count stuck jobs as failures, since their worker was killed before it could report them."""
    if not (breaker := conf.current().breaker):
        return []
    found = filter(None, (records.find(link, job.id) for job in timed_out))
    attempts = [breakers.Attempt(getattr(job, breaker.per), job.id, True) for job in found]
    return breakers.record(link, breaker, attempts)


def announce_lost(orphans: Sequence[Orphan], stored: Stored) -> None:
    rescued = {setback.id for setback in stored.setbacks}
    by_process: dict[str, list[str]] = {}
    for job, process, _ in orphans:
        if job.id in rescued:
            by_process.setdefault(process, []).append(str(job.id))
    for process, ids in by_process.items():
        job_signals.send_about(process, signals.process_lost, process=process, job_ids=ids)


def announce(link: Link, stored: Stored) -> None:
    operator_signals.dropped(link, "cancelled", sorted(stored.cancelled))
    if breaker := conf.current().breaker:
        for change in stored.breaker_changes:
            breaker_input.announce(breaker.per, change)
    for setback in stored.setbacks:
        job, _, kind, delay, started, _, failure, *_ = setback
        if started is None or job in stored.cancelled:
            continue
        timed_out = _timed_out(setback)
        message = failure.message if failure else "Its process was ended before it had finished."
        error = (JobTimeout if timed_out else WorkerLost)(message)
        operator_signals.send(
            link,
            signals.job_timed_out if timed_out else signals.job_interrupted,
            [job],
            error=error,
        )
        if kind == "dead":
            operator_signals.died(link, job, error, setback.death or "")
        elif kind == "discarded":
            operator_signals.discarded(link, job, error)
        elif kind == "failed":
            operator_signals.send(link, signals.job_retrying, [job], error=error, delay=delay)
