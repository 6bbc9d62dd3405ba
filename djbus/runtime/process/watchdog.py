"""Telling a child whose loop has stopped from one that runs a long task."""

from collections.abc import Callable
from time import monotonic

from djbus.runtime.process.shared_state import SharedState

# A child's loop takes a step at least this often, as a share of the lease and at most.
_LONGEST_PAUSE = 1.0
_SHORTEST_PATIENCE = 4.0
# A pulse that is this late was kept waiting for the GIL. A step needs the GIL many times over, so
# a series of short holds stops the loop as surely as one long one.
_LATE_PULSE = 0.25


def longest_pause(lease: float) -> float:
    return min(lease / 8, _LONGEST_PAUSE)


class Watchdog:
    def __init__(self, board: SharedState, lease: float, is_stopped: Callable[[], bool]) -> None:
        self._board, self._is_stopped = board, is_stopped
        # Just short of the time after which a connection that does not answer is given up.
        self._limit = lease * 0.4
        self._patience = max(lease * 1.5, _SHORTEST_PATIENCE)
        self._excused_at = self._looked_at = self._sound_at = monotonic()
        self.is_stalled = False

    def look(self, *, database_is_up: bool, answered_at: float) -> None:
        """`answered_at` is when the database last answered the supervisor."""
        board, now = self._board, monotonic()
        was_suspended, self._looked_at = now - self._looked_at > 2 * _LONGEST_PAUSE, now
        pulse_late_by = board.age(board.pulse) - _LATE_PULSE
        task_holds_the_gil = pulse_late_by > 0 and board.is_busy and not self._is_stopped()
        if was_suspended or task_holds_the_gil or not (board.ready and database_is_up):
            self._excused_at = now
        # With its event loop blocked, a worker goes on claiming jobs, and starts none of them.
        still_for = min(max(board.age(board.progress), pulse_late_by), now - self._excused_at)
        # A database that fell silent for both at once is an outage, though not yet known as one.
        is_alone = still_for - (now - answered_at) > self._limit / 2
        self.is_stalled = still_for > self._limit and is_alone
        if not self.is_stalled:
            self._sound_at = now

    @property
    def has_given_up(self) -> bool:
        return self._looked_at - self._sound_at > self._patience
