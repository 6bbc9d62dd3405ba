from dataclasses import replace
from time import monotonic

import psutil

from djbus.runtime.process.shared_state import SharedState
from djbus.store.processes import Registration

# Beats that come in a hurry say too little about a rate.
_SHORTEST_SPAN = 0.4


class ProcessStats:
    """What the supervisor can tell about a process from outside, whatever that process is doing."""

    def __init__(self, pid: int, board: SharedState | None) -> None:
        self._pid, self._board = pid, board
        self._read_at, self._counts = monotonic(), (0, 0)
        self._job_rate: float | None = None
        self._failure_rate: float | None = None

    def add_to(self, registration: Registration) -> Registration:
        span = monotonic() - self._read_at
        if self._board and span >= _SHORTEST_SPAN:
            attempts, failures = self._board.attempts, self._board.failures
            self._job_rate = (attempts - self._counts[0]) / span
            self._failure_rate = (failures - self._counts[1]) / span
            self._read_at, self._counts = self._read_at + span, (attempts, failures)
        try:
            memory = psutil.Process(self._pid).memory_info().rss or None
        except psutil.Error:
            memory = None
        done = self._board.attempts if self._board else None
        return replace(
            registration,
            attempts=done,
            memory=memory,
            job_rate=self._job_rate,
            failure_rate=self._failure_rate,
        )
