"""The logs that a worker has yet to store. They travel with its outcomes and claims."""

import logging
import math
from time import monotonic

from djbus.db import Call, Link, Rows
from djbus.store import logs
from djbus.store.logs import LogRow
from djbus.tasks.logs.recording import recorder

logger = logging.getLogger("djbus")

_MOST_A_CALL = 4 * 2**20
# While their table is locked, this many characters of logs wait for it. Older ones are dropped.
_MOST_WAITING = 16 * 2**20
_LOCKED = ("55P03", "40P01")
_RETRY = 1.0
_SECONDS_BETWEEN_COMPLAINTS = 60


class LogQueue:
    def __init__(self) -> None:
        # By job and claim, so that a later state of a log takes the place of an earlier one.
        self._waiting: dict[tuple[int, int], LogRow] = {}
        self._sent: list[tuple[int, int]] = []
        self._retry_at = self._complain_at = 0.0

    @property
    def due_at(self) -> float:
        return min(self._retry_at if self._waiting else math.inf, recorder.due_at)

    @property
    def is_behind(self) -> bool:
        """Whether logs wait that could be stored. A locked table keeps no worker from ending."""
        return bool(self._waiting) and not self._retry_at

    def collect(self) -> None:
        """Take the logs of the attempts that have ended."""
        if recorder.ended:
            self._add(recorder.take_ended())

    def calls(self) -> list[Call]:
        """The logs stay in the queue until `read` has the reply, in case the call fails."""
        self._sent = []
        if not self._waiting and recorder.due_at == math.inf:
            return []
        self._add(recorder.take_running(now := monotonic()))
        if now < self._retry_at:
            return []
        size = 0
        for key, row in self._waiting.items():
            self._sent.append(key)
            if (size := size + len(row.lines)) >= _MOST_A_CALL:
                break
        return [logs.request(map(self._waiting.__getitem__, self._sent))] if self._sent else []

    def read(self, reply: Rows) -> None:
        [(code, message)] = reply
        self._retry_at = monotonic() + _RETRY if code in _LOCKED else 0
        if self._retry_at:
            size = sum(len(row.lines) for row in self._waiting.values())
            while size > _MOST_WAITING:
                size -= len(self._waiting.pop(next(iter(self._waiting))).lines)
        else:
            for key in self._sent:
                del self._waiting[key]
        if code and monotonic() >= self._complain_at:
            self._complain_at = monotonic() + _SECONDS_BETWEEN_COMPLAINTS
            logger.warning("What jobs have logged cannot be stored: %s", message)

    def store(self, link: Link) -> None:
        """Store what is due in a round trip of its own."""
        if calls := self.calls():
            self.read(*link.run(*calls))

    def _add(self, rows: list[LogRow]) -> None:
        for row in rows:
            self._waiting[row.runs[0][:2]] = row
