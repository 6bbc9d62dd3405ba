"""Which attempts count for the breaker."""

from collections.abc import Iterable, Iterator

from djbus import signals
from djbus.conf.schema import Breaker
from djbus.limits.breakers import Attempt, Change
from djbus.store.outcomes import Success
from djbus.tasks.execution.reports import Report
from djbus.tasks.reporting import job_signals

# These deaths do not show that a service which the task depends on is failing.
_NEUTRAL = ("aborted", "unknown_task", "unstorable_result", "step_error", "row_deleted")


def attempts(breaker: Breaker, reports: Iterable[Report]) -> Iterator[Attempt]:
    for claim, outcome, *_ in reports:
        subject = claim.task if breaker.per == "task" else claim.queue
        if isinstance(outcome, Success):
            yield Attempt(subject, claim.id, False)
        elif outcome.kind in ("failed", "dead") and outcome.death not in _NEUTRAL:
            yield Attempt(subject, claim.id, True)


def announce(per: str, change: Change) -> None:
    facts = {"task": None, "queue": None, per: change.subject}
    if change.pause is None:
        job_signals.send_about(change.subject, signals.breaker_closed, **facts)
    else:
        more = {"pause": change.pause, "failures": change.failures}
        job_signals.send_about(change.subject, signals.breaker_opened, **facts, **more)
