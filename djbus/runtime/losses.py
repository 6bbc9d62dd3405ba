"""Settling the jobs that a process left behind."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from djbus import signals
from djbus.db import Link
from djbus.exceptions import JobTimeout, WorkerLost
from djbus.store import hints, outcomes
from djbus.store.outcomes import Setback
from djbus.store.processes import Held
from djbus.tasks import notices
from djbus.tasks.failures import class_path

logger = logging.getLogger("djbus")

_MOST_LINES = 50


class Stored(NamedTuple):
    # The verdicts that were not fenced or locked, and the jobs that ended as cancelled instead.
    setbacks: list[Setback]
    cancelled: set[int]

    @property
    def is_news(self) -> bool:
        return bool(self.cancelled) or any(setback.failure for setback in self.setbacks)


def store(link: Link, verdicts: Mapping[Held, Setback]) -> Stored:
    settlement = outcomes.settle(link, list(verdicts.values()))
    stored = {job: setback for job, setback in verdicts.items() if job.id in settlement.written}
    lost = [
        (job, setback)
        for job, setback in stored.items()
        if setback.failure and job.id not in settlement.cancelled
    ]
    for index, (job, setback) in enumerate(lost):
        dead = setback.kind == "dead"
        fate = "it runs again, with no attempt spent"
        if setback.kind != "crashed":
            fate = "it is dead" if dead else f"next attempt in {setback.delay:.1f} s"
        if dead or index < _MOST_LINES:
            logger.log(
                logging.ERROR if dead else logging.WARNING,
                "Job %s %s, attempt %s, was lost; %s. %s",
                job.id,
                job.task,
                job.attempt,
                fate,
                setback.failure and setback.failure.message,
                extra={"job_id": job.id, "task": job.task, "attempt": job.attempt},
            )
    if len(lost) > _MOST_LINES:
        logger.warning("%s jobs were lost in all; each has it on record.", len(lost))
    hints.send(link, settlement.hints)
    return Stored(list(stored.values()), settlement.cancelled)


def announce(link: Link, stored: Stored) -> None:
    notices.dropped(link, "cancelled", sorted(stored.cancelled))
    for job, _, kind, delay, _, _, failure, *_ in stored.setbacks:
        if failure is None or job in stored.cancelled:
            continue
        timed_out = failure.error_class == class_path(JobTimeout)
        error = (JobTimeout if timed_out else WorkerLost)(failure.message)
        notices.send(
            link,
            signals.job_timed_out if timed_out else signals.job_interrupted,
            [job],
            error=error,
        )
        if kind == "dead":
            notices.died(link, job, error)
        elif kind == "failed":
            notices.send(link, signals.job_retrying, [job], error=error, delay=delay)
