"""Storing and signalling the outcomes that a worker left in its journal."""

from collections.abc import Sequence
from typing import NamedTuple

from djbus import signals
from djbus.db import Link
from djbus.exceptions import BusError, JobTimeout
from djbus.runtime.process import refusals
from djbus.store import hints
from djbus.store.outcomes import Failure, Outcome, Success, first_batch
from djbus.tasks.reporting import operator_signals
from djbus.tasks.serialization.errors import class_path


class Recovered(NamedTuple):
    # The outcomes that were stored as they are, and the jobs that ended as cancelled instead.
    outcomes: list[Outcome]
    cancelled: set[int]
    was_refused: bool = False

    @property
    def stored(self) -> int:
        return len(self.outcomes) + len(self.cancelled)

    def announce(self, link: Link) -> None:
        operator_signals.dropped(link, "cancelled", sorted(self.cancelled))
        for outcome in self.outcomes:
            if isinstance(outcome, Success):
                operator_signals.finished(link, [outcome.id])
                continue
            job, delay = outcome.id, outcome.delay
            if outcome.kind == "snoozed":
                operator_signals.send(link, signals.job_snoozed, [job], delay=delay)
            elif outcome.kind == "suspended":
                operator_signals.send(link, signals.job_suspended, [job], step=outcome.step_name)
            elif outcome.failure:
                if isinstance(error := stand_in(outcome.failure), JobTimeout):
                    operator_signals.send(link, signals.job_timed_out, [job], error=error)
                if outcome.kind == "dead":
                    operator_signals.died(link, job, error, outcome.death or "")
                elif outcome.kind == "discarded":
                    operator_signals.discarded(link, job, error)
                else:
                    retrying = signals.job_retrying
                    operator_signals.send(link, retrying, [job], error=error, delay=delay)


def store(link: Link, outcomes: Sequence[Outcome], revision: str) -> Recovered:
    """Store one batch of these outcomes. The caller comes again for those that are left."""
    batch, was_refused = refusals.settle(link, first_batch(outcomes), revision)
    hints.send(link, batch.hints)
    as_they_are = batch.written - batch.cancelled
    stored = [outcome for outcome in batch.outcomes if outcome.id in as_they_are]
    return Recovered(stored, batch.cancelled, was_refused)


def stand_in(failure: Failure) -> Exception:
    """An error for signal receivers, as the real one ended with its process."""
    if failure.error_class == class_path(JobTimeout):
        return JobTimeout(failure.message)
    return BusError(f"{failure.error_class}: {failure.message}")
