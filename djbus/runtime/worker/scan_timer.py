"""When a worker surveys the ready index: promptly, but as a small share of its time."""

from djbus.store import hints

# After a survey, the next waits for this many times what it cost.
_ONWARD_REST = 20
_FROM_HEAD_REST = 40
# What a round trip costs beside the server's own time.
_OVERHEAD = 0.0002
_LONGEST_REST = 30.0
_LONGEST_DEFERRAL = 0.05


class ScanTimer:
    def __init__(self, poll: float) -> None:
        self._poll = poll
        self._wanted = 0.0
        self._allowed = 0.0
        self._allowed_from_head = 0.0
        # Until this time, jobs may be committed whose notifications are held back.
        self._window_ends = 0.0

    @property
    def next_at(self) -> float:
        return max(self._wanted, self._allowed)

    def may_start_from_head(self, now: float) -> bool:
        return now >= self._allowed_from_head

    def want(self, now: float) -> None:
        self._wanted = min(self._wanted, now)

    def defer(self, now: float) -> None:
        """Let a moment pass before the next survey, unless that is long overdue."""
        if now < self._wanted + _LONGEST_DEFERRAL:
            self._allowed = max(self._allowed, now + hints.WINDOW)

    def hinted(self, now: float) -> None:
        self._window_ends = now + hints.HELD_FOR
        self.want(self._window_ends)

    def surveyed(self, began: float, cost: float, *, from_head: bool) -> None:
        cost += _OVERHEAD
        self._wanted = began + self._poll
        if from_head:
            self._allowed_from_head = began + min(cost * _FROM_HEAD_REST, _LONGEST_REST)
            self._allowed = began + min(cost * _ONWARD_REST, 0.05)
            if began >= self._window_ends:
                self._window_ends = 0
        else:
            self._allowed = began + min(cost * _ONWARD_REST, self._poll)
        if self._window_ends > began:
            self.want(self._window_ends)
        elif self._window_ends:
            # The job of a held-back notification may have committed behind a cursor.
            self.want(self._allowed_from_head)
