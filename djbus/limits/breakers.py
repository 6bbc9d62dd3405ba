"""The breaker: a run of failures pauses a task or a queue, until one trial job succeeds."""

import json
import logging
from collections.abc import Iterable
from typing import NamedTuple

from djbus.conf.schema import Breaker
from djbus.db import Call, Link
from djbus.limits import names
from djbus.store import hints

logger = logging.getLogger("djbus")


class Attempt(NamedTuple):
    # The task's path or the queue's name, whichever the breaker is for.
    subject: str
    job: int
    failed: bool


class Change(NamedTuple):
    subject: str
    # Seconds for which it has opened, or None if it has closed.
    pause: float | None
    # How many attempts in a row have failed.
    failures: int


def record(link: Link, breaker: Breaker, attempts: Iterable[Attempt]) -> list[Change]:
    """Count attempts that have ended, oldest first. Call it before storing their outcomes."""
    runs: dict[str, list[tuple[int, bool]]] = {}
    for subject, job, failed in attempts:
        runs.setdefault(subject, []).append((job, failed))
    if not runs:
        return []
    records = [
        {"name": subject, "jobs": [job for job, _ in run], "failed": [failed for _, failed in run]}
        for subject, run in sorted(runs.items())
    ]
    settings = [breaker.per, breaker.failures, breaker.pause, breaker.max_pause]
    [rows] = link.run(Call("update_breakers", [*settings, json.dumps(records)]))
    changes = [Change(*row) for row in rows]
    for subject, pause, failures in changes:
        if pause is None:
            logger.info("The breaker of the %s %s has closed.", breaker.per, subject)
            closed = hints.Hints(vague=True)
            closed.free([names.of_task(subject)])
            hints.send(link, closed)
        else:
            message = "The breaker of the %s %s opens for %g s, after %s failures in a row."
            logger.warning(message, breaker.per, subject, pause, failures)
    return changes


def close_all(link: Link) -> None:
    """Close every breaker, because the settings no longer ask for any."""
    link.run(Call("close_breakers"))
