"""When a worker surveys the ready index: promptly, but as a small share of its time."""

import math

from djbus.store.hints import HELD_FOR, WINDOW

# After a survey, the next waits for this many times what it cost.
_ONWARD_REST = 20
_FROM_HEAD_REST = 40
# What a round trip costs beside the server's own time.
_OVERHEAD = 0.0002
_LONGEST_REST = 30.0
_LONGEST_DEFERRAL = 0.05
# A worker with a backlog has hints for what is more urgent, and otherwise surveys only this often.
_BACKLOG_ONWARD, _BACKLOG_FROM_HEAD = 0.075, 0.25


class ScanTimer:
    def __init__(self, poll: float) -> None:
        self._poll = poll
        self._wanted = 0.0
        self.allowed_at = 0.0
        self._allowed_from_head = 0.0
        self._from_head_at = -math.inf
        # Until this time, jobs may be committed whose notifications are held back.
        self._window_ends = 0.0

    @property
    def next_at(self) -> float:
        return max(self._wanted, self.allowed_at)

    @property
    def backlog_rest(self) -> float:
        return 0 if self._window_ends else min(self._poll, _BACKLOG_ONWARD)

    def may_start_from_head(self, now: float, *, has_backlog: bool) -> bool:
        """In a backlog the whole fleet's claims leave dead rows at the head, so it can wait."""
        rest = min(self._poll, _BACKLOG_FROM_HEAD)
        if has_backlog and not self._window_ends and now < self._from_head_at + rest:
            return False
        return now >= self._allowed_from_head

    def want(self, now: float) -> None:
        self._wanted = min(self._wanted, now)

    def defer(self, now: float) -> None:
        """Let a moment pass before the next survey, unless that is long overdue."""
        if now < self._wanted + _LONGEST_DEFERRAL:
            self.allowed_at = max(self.allowed_at, now + WINDOW)

    def hinted(self, now: float) -> None:
        self._window_ends = now + HELD_FOR
        self.want(self._window_ends)

    def surveyed(self, began: float, cost: float, *, from_head: bool) -> None:
        cost += _OVERHEAD
        self._wanted = began + self._poll
        if from_head:
            self._from_head_at = began
            self._allowed_from_head = began + min(cost * _FROM_HEAD_REST, _LONGEST_REST)
            self.allowed_at = began + min(cost * _ONWARD_REST, 0.05)
            if began >= self._window_ends:
                self._window_ends = 0
        else:
            self.allowed_at = began + min(cost * _ONWARD_REST, self._poll)
        if self._window_ends > began:
            self.want(self._window_ends)
        elif self._window_ends:
            # The job of a held-back notification may have committed behind a cursor.
            self.want(self._allowed_from_head)
