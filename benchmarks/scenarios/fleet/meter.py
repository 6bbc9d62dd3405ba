"""What PostgreSQL does for its clients over a stretch of time."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.machine import processor_time

_OTHERS = """
    FROM pg_stat_activity WHERE datname = current_database()
        AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""
# Commits that notify take turns on a lock of the kind "object".
_WAITS = f"""
    SELECT count(*) FILTER (WHERE wait_event <> 'object'),
        count(*) FILTER (WHERE wait_event = 'object')
    {_OTHERS} AND wait_event_type = 'Lock'
"""
_CALLS = """
    SELECT regexp_replace(funcname, '^djbus_|_[^_]+$', '', 'g'), calls FROM pg_stat_user_functions
    UNION ALL SELECT 'transactions', xact_commit + xact_rollback FROM pg_stat_database
    WHERE datname = current_database()
"""


@dataclass(frozen=True)
class Usage:
    seconds: float
    # Seconds of a processor, in all other sessions of the database.
    server: float
    # By routine, and under "transactions" for all messages. A session reports these a second late.
    calls: Counter[str]
    # How many sessions waited, on average: for the lock of NOTIFY, and for any other.
    notify_waits: float
    lock_waits: float


class Meter:
    """Runs from when it is made until it is read."""

    def __init__(self, database: psycopg.Connection[Any]) -> None:
        self._database = database
        self._waits: list[tuple[int, int]] = []
        self._calls, self._spent = self._count_calls(), self._time_sessions()
        self._began = time.monotonic()

    def sample_waits(self) -> None:
        self._waits += self._database.execute(_WAITS).fetchall()

    def read(self) -> Usage:
        seconds, spent = time.monotonic() - self._began, self._time_sessions()
        server = sum(now - self._spent.get(pid, 0) for pid, now in spent.items())
        samples = max(len(self._waits), 1)
        locks, notify = (sum(one[kind] for one in self._waits) / samples for kind in (0, 1))
        return Usage(seconds, server, self._count_calls() - self._calls, notify, locks)

    def _count_calls(self) -> Counter[str]:
        return Counter(dict(self._database.execute(_CALLS).fetchall()))

    def _time_sessions(self) -> dict[int, float]:
        spent = {}
        for (pid,) in self._database.execute(f"SELECT pid {_OTHERS}"):
            with suppress(OSError, psutil.NoSuchProcess):
                spent[pid] = _time_of(pid)
        return spent


def _time_of(pid: int) -> float:
    """Linux has it in nanoseconds. Ticks of 10 ms are too coarse for a hundred quiet sessions."""
    if psutil.LINUX:
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return processor_time([psutil.Process(pid)])
