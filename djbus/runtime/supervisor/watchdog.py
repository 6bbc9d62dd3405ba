"""Telling a child whose loop has stalled from one that runs a long task."""

from collections.abc import Callable

from djbus.runtime.process.shared_state import LONGEST_PAUSE, SharedState, age

_SHORTEST_GIVE_UP = 4.0
# A job monitor that is this late was kept waiting for the GIL. A step of the loop needs the GIL
# many times over, so a series of short holds stops it as surely as one long hold.
_MONITOR_SLACK = 0.25


class Watchdog:
    def __init__(
        self, shared: SharedState, lease: float, is_stopped: Callable[[], bool], now: float
    ) -> None:
        self._shared, self._is_stopped = shared, is_stopped
        # This is just short of the time after which a child gives up a silent connection.
        self._stall_after = lease * 0.4
        self._give_up_after = max(lease * 1.5, _SHORTEST_GIVE_UP)
        self._excused_at = self._checked_at = self._healthy_at = now
        self.is_stalled = False

    def check(self, now: float, *, database_is_up: bool, answered_at: float) -> None:
        """`answered_at` is when the database last answered the supervisor."""
        shared = self._shared
        was_suspended, self._checked_at = now - self._checked_at > 2 * LONGEST_PAUSE, now
        unresponsive_for = age(shared.responsive_at, now) - _MONITOR_SLACK
        task_holds_the_gil = unresponsive_for > 0 and shared.is_busy and not self._is_stopped()
        if was_suspended or task_holds_the_gil or not (shared.ready and database_is_up):
            self._excused_at = now
        # With its event loop blocked, a worker goes on claiming jobs, and starts none of them.
        stuck_for = min(max(age(shared.stepped_at, now), unresponsive_for), now - self._excused_at)
        # If the database fell silent for the supervisor too, that is an outage and no stall.
        is_only_the_child = stuck_for - (now - answered_at) > self._stall_after / 2
        self.is_stalled = stuck_for > self._stall_after and is_only_the_child
        if not self.is_stalled:
            self._healthy_at = now
        elif unresponsive_for < self._stall_after:
            # A child that the database keeps refusing holds outcomes which would be lost with it,
            # and its replacement would be refused too.
            self._healthy_at = max(self._healthy_at, now - age(shared.refused_at, now))

    @property
    def has_given_up(self) -> bool:
        return self._checked_at - self._healthy_at > self._give_up_after
