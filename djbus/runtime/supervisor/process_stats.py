"""The memory and job rates of a process, read from outside so that a busy one still shows them."""

from dataclasses import replace
from time import monotonic

import psutil

from djbus.runtime.process.shared_state import SharedState
from djbus.store.processes import Registration

# Two beats that are closer than this would give a meaningless rate.
_SHORTEST_SPAN = 0.4


def memory_of(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


class ProcessStats:
    def __init__(self, pid: int, shared: SharedState | None) -> None:
        self._pid, self._shared = pid, shared
        self._read_at, self._counts = monotonic(), (0, 0)
        self._job_rate: float | None = None
        self._failure_rate: float | None = None

    def add_to(self, registration: Registration) -> Registration:
        span = monotonic() - self._read_at
        if self._shared and span >= _SHORTEST_SPAN:
            attempts, failures = self._shared.attempts, self._shared.failures
            self._job_rate = (attempts - self._counts[0]) / span
            self._failure_rate = (failures - self._counts[1]) / span
            self._read_at, self._counts = self._read_at + span, (attempts, failures)
        return replace(
            registration,
            attempts=self._shared.attempts if self._shared else None,
            memory=memory_of(self._pid) or None,
            job_rate=self._job_rate,
            failure_rate=self._failure_rate,
        )
