"""The keys whose waiters a worker should look at: those that its jobs freed, and rate keys."""

import heapq
import math
from collections.abc import Iterable, Mapping

_MOST_ALARMS = 1000
_MOST_QUEUES = 64
_MOST_A_CALL = 2000


class Wakeups:
    def __init__(self) -> None:
        self._freed: set[str] = set()
        self._alarms: list[tuple[float, str]] = []
        self._rings_at: dict[str, float] = {}
        # Those that its jobs with keys came from lately, whose waiters it can take for itself.
        self.queues: dict[str, None] = {}

    @property
    def due_at(self) -> float:
        return 0 if self._freed else self._alarms[0][0] if self._alarms else math.inf

    def free(self, keys: Iterable[str], queue: str | None = None) -> None:
        self._freed.update(keys)
        if queue is not None and queue not in self.queues:
            self.queues = dict.fromkeys([*self.queues, queue][-_MOST_QUEUES:])

    def set_alarms(self, alarms: Mapping[str, float], now: float) -> float:
        """Gives the seconds until the first of those that are left to the schedulers."""
        left = math.inf
        for key, seconds in alarms.items():
            if now + seconds + 0.001 >= self._rings_at.get(key, math.inf):
                continue
            if len(self._alarms) < _MOST_ALARMS:
                self._rings_at[key] = now + seconds
                heapq.heappush(self._alarms, (now + seconds, key))
            else:
                left = min(left, seconds)
        return left

    def due(self, now: float) -> list[str]:
        """They stay due until `done`."""
        while self._alarms and self._alarms[0][0] <= now:
            _, key = heapq.heappop(self._alarms)
            self._rings_at.pop(key, None)
            self._freed.add(key)
        return list(self._freed)[:_MOST_A_CALL]

    def done(self, keys: Iterable[str]) -> None:
        self._freed.difference_update(keys)
