"""What a parent times from outside its child: the start, and the end of interrupted jobs."""

import logging
from collections.abc import Mapping

from djbus.exceptions import JobTimeout
from djbus.runtime.process.shared_state import SharedState, age
from djbus.tasks.execution import retry_policy

logger = logging.getLogger("djbus")

# These do not depend on the lease, which says nothing of how long a project takes to import.
SLOW_START, LONGEST_START = 60.0, 300.0
# A longer gap between two checks means that the parent was suspended, and the child likely too.
_LONGEST_GAP = 2.0


class StartupDeadline:
    """Tells a child that hangs as it starts from one whose project is slow to import."""

    def __init__(self, name: str, shared: SharedState, now: float) -> None:
        self._name, self._shared = name, shared
        self._checked_at, self._elapsed = now, 0.0
        # Once the deadline has passed, the words that follow the child's name in the log.
        self.complaint = ""

    def has_passed(self, now: float, *, is_paused: bool = False) -> bool:
        gap, self._checked_at = now - self._checked_at, now
        if self._shared.ready or is_paused:
            return False
        was_slow = self._elapsed > SLOW_START
        self._elapsed += min(gap, _LONGEST_GAP)
        if self._elapsed > SLOW_START and not was_slow:
            message = "Process %s is still starting after %g s. It has %g s in all."
            logger.warning(message, self._name, SLOW_START, LONGEST_START)
        if self._elapsed > LONGEST_START:
            self.complaint = f"had not started after {LONGEST_START:g} s, and was ended"
        return bool(self.complaint)


class StuckJobs:
    """Finds the jobs that did not stop when they were interrupted."""

    def __init__(self, shared: SharedState, grace: float) -> None:
        self._shared, self._grace = shared, grace
        self._cancelled_at: dict[int, float] = {}

    def find(self, now: float) -> set[int]:
        """A cancelled job gets two grace periods: one to stop itself, one after its interrupt."""
        shared = self._shared
        if not (any(shared.deadlines) or any(shared.cancelled)):
            return set()
        # Each deadline is read after its job, so it cannot be that of the job before.
        slots = [
            one
            for one in zip(shared.running, shared.deadlines, shared.cancelled, strict=True)
            if one[0] > 0
        ]
        self._cancelled_at = {
            job: self._cancelled_at.get(job, now) for job, _, cancelled in slots if cancelled == job
        }
        late = {job for job, deadline, _ in slots if deadline and age(deadline, now) > self._grace}
        return late | {job for job, at in self._cancelled_at.items() if now - at > 2 * self._grace}

    def timeouts(self, stacks: Mapping[int, str], now: float) -> dict[int, JobTimeout]:
        """Once the child has ended: the error of each job that was past its time."""
        shared = self._shared
        slots = zip(shared.running, shared.deadlines, shared.timeouts, strict=True)
        return {
            job: retry_policy.timeout_error(timeout / 1e6, stacks.get(job, ""), was_stuck=True)
            for job, deadline, timeout in slots
            if job > 0 and deadline and age(deadline, now) > 0
        }

    def nothing_else_can_finish(self, stuck: set[int], now: float) -> bool:
        """Whether every other job has ended and is stored, or the child can run no Python."""
        shared = self._shared
        others = set(filter(None, shared.running)) - stuck
        is_unresponsive = age(shared.responsive_at, now) > self._grace
        return is_unresponsive or (not others and shared.held <= len(stuck))
