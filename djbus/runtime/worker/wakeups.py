"""What a worker owes to waiting jobs: to wake those of freed keys, and run follow-ups."""

import heapq
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_MOST_ALARMS = 1000
_MOST_QUEUES = 64
_MOST_A_CALL = 2000


class Due(NamedTuple):
    # The keys that this worker's jobs have freed, and the rate keys that have room again.
    keys: list[str]
    followups: bool


class Wakeups:
    def __init__(self) -> None:
        self._freed: set[str] = set()
        self.needs_followups = False
        self._followups_at = math.inf
        self._alarms: list[tuple[float, str]] = []
        self._alarm_at: dict[str, float] = {}
        # The queues of its recent jobs with keys. The worker may claim their waiters directly.
        self.queues: dict[str, None] = {}

    @property
    def due_at(self) -> float:
        if self._freed or self.needs_followups:
            return 0
        return min(self._alarms[0][0] if self._alarms else math.inf, self._followups_at)

    def free(self, keys: Iterable[str], queue: str | None = None) -> None:
        self._freed.update(keys)
        if queue is not None and queue not in self.queues:
            self.queues = dict.fromkeys([*self.queues, queue][-_MOST_QUEUES:])

    def set_alarms(self, alarms: Mapping[str, float], now: float) -> float:
        """Note when rate keys have room again. Gives the seconds to the first that did not fit."""
        left = math.inf
        for key, seconds in alarms.items():
            if now + seconds + 0.001 >= self._alarm_at.get(key, math.inf):
                continue
            if len(self._alarms) < _MOST_ALARMS:
                self._alarm_at[key] = now + seconds
                heapq.heappush(self._alarms, (now + seconds, key))
            else:
                left = min(left, seconds)
        return left

    def follow_up_at(self, moment: float) -> None:
        self._followups_at = min(self._followups_at, moment)

    def due(self, now: float) -> Due:
        """The wake-ups that are due. They stay so until `done`, in case the call for them fails."""
        while self._alarms and self._alarms[0][0] <= now:
            _, key = heapq.heappop(self._alarms)
            self._alarm_at.pop(key, None)
            self._freed.add(key)
        if self._followups_at <= now:
            self.needs_followups, self._followups_at = True, math.inf
        return Due(list(self._freed)[:_MOST_A_CALL], self.needs_followups)

    def done(self, due: Due) -> None:
        self._freed.difference_update(due.keys)
        self.needs_followups &= not due.followups
