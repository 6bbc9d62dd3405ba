"""Settling the jobs that a process left behind."""

import logging
from collections.abc import Mapping

from djbus.db import Link
from djbus.store import hints, outcomes
from djbus.store.outcomes import Setback
from djbus.store.processes import Held

logger = logging.getLogger("djbus")

_MOST_LINES = 50


def store(link: Link, verdicts: Mapping[Held, Setback]) -> list[Setback]:
    """Write the verdicts, and give those that were not fenced or locked."""
    settlement = outcomes.settle(link, list(verdicts.values()))
    stored = {job: setback for job, setback in verdicts.items() if job.id in settlement.written}
    lost = [(job, setback) for job, setback in stored.items() if setback.failure]
    for index, (job, setback) in enumerate(lost):
        dead = setback.kind == "dead"
        if dead or index < _MOST_LINES:
            logger.log(
                logging.ERROR if dead else logging.WARNING,
                "Job %s %s, attempt %s, was lost; %s. %s",
                job.id,
                job.task,
                job.attempt,
                "it is dead" if dead else "it runs again, with no attempt spent",
                setback.failure and setback.failure.message,
                extra={"job_id": job.id, "task": job.task, "attempt": job.attempt},
            )
    if len(lost) > _MOST_LINES:
        logger.warning("%s jobs were lost in all; each has it on record.", len(lost))
    hints.send(link, settlement.hints)
    return list(stored.values())
