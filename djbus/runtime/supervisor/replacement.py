"""When a worker is recycled, and how long the replacement of a crashed child waits."""

import math
from collections.abc import Callable
from dataclasses import replace

from djbus.conf.schema import WorkerGroup
from djbus.runtime.process.shared_state import SharedState

# A child that has lived this long is replaced at once when it ends.
_STABLE_AFTER = 10.0
# A child that could start was most likely killed by a job, and other jobs are waiting.
_LONGEST_WAIT_AFTER_CRASH = 1.0
_LONGEST_WAIT_AFTER_FAILED_START = 30.0


def staggered(group: WorkerGroup, rank: int) -> WorkerGroup:
    """Lower the limits by up to half for later siblings, so that they are not recycled together."""
    share, jobs, lifetime = 1 - rank / (2 * group.processes), group.max_jobs, group.max_lifetime
    return replace(
        group, max_jobs=jobs and math.ceil(jobs * share), max_lifetime=lifetime and lifetime * share
    )


def limit_reached(
    group: WorkerGroup, shared: SharedState, age: float, memory: Callable[[], int]
) -> str:
    """The name of the limit for which a worker is to be recycled, if any."""
    # The replacement of a worker that an operator has quieted would take jobs again.
    if not shared.ready or shared.quiet:
        return ""
    if shared.reached_max_jobs:
        return "max_jobs"
    if group.max_lifetime and age >= group.max_lifetime:
        return "max_lifetime"
    # A worker that is too large before any job would only be replaced by another like it.
    if group.max_memory_mb and shared.attempts and memory() > group.max_memory_mb * 2**20:
        return "max_memory_mb"
    return ""


class RestartBackoff:
    def __init__(self) -> None:
        self.failed_starts = self._short_lives = 0

    def after_crash(self, age: float, *, had_started: bool) -> float:
        """Count a child that crashed at that age, and give the seconds until the next may start."""
        self._short_lives = self._short_lives + 1 if age < _STABLE_AFTER or not had_started else 0
        self.failed_starts = 0 if had_started else self.failed_starts + 1
        longest = _LONGEST_WAIT_AFTER_CRASH if had_started else _LONGEST_WAIT_AFTER_FAILED_START
        repeats = min(self._short_lives, 12) - 1
        return min(0.125 * 2.0**repeats, longest) if repeats > 0 else 0.0
