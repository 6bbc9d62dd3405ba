"""Telling a child that hangs as it starts from one whose project is slow to import."""

import logging
from time import monotonic

from djbus.runtime.process.shared_state import SharedState

logger = logging.getLogger("djbus")

# Not shares of the lease, which says nothing of how long a project takes to import.
SLOW_START, LONGEST_START = 60.0, 300.0
# A longer gap between two looks means that the parent was suspended, and the child likely too.
_LONGEST_GAP = 2.0


class StartupDeadline:
    def __init__(self, name: str, board: SharedState) -> None:
        self._name, self._board = name, board
        self._looked_at, self._spent = monotonic(), 0.0
        # In words that follow the child's name, once it has had its time.
        self.verdict = ""

    def has_run_out(self, *, is_excused: bool = False) -> bool:
        now, was_slow = monotonic(), self._spent > SLOW_START
        gap, self._looked_at = now - self._looked_at, now
        if self._board.ready or is_excused:
            return False
        self._spent += min(gap, _LONGEST_GAP)
        if self._spent > SLOW_START and not was_slow:
            message = "Process %s is still starting after %g s. It has %g s in all."
            logger.warning(message, self._name, SLOW_START, LONGEST_START)
        if self._spent > LONGEST_START:
            self.verdict = f"had not started after {LONGEST_START:g} s, and was ended"
        return bool(self.verdict)
