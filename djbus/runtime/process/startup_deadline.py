"""Telling a child that hangs as it starts from one whose project is slow to import."""

import logging

from djbus.runtime.process.shared_state import SharedState

logger = logging.getLogger("djbus")

# These do not depend on the lease, which says nothing of how long a project takes to import.
SLOW_START, LONGEST_START = 60.0, 300.0
# A longer gap between two checks means that the parent was suspended, and the child likely too.
_LONGEST_GAP = 2.0


class StartupDeadline:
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
