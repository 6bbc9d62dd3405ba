"""The logs of this process's attempts, and which of them the calling code writes to."""

import codecs
import math
import os
import re
import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from typing import Any

from djbus import conf
from djbus.conf.schema import Logs
from djbus.store.claims import Claim
from djbus.store.logs import LogRow
from djbus.tasks.logs import cleaning, excerpt
from djbus.tasks.logs.excerpt import Excerpt
from djbus.tasks.reporting import job_secrets

# A running job's new lines wait this long to be stored, so that a short job stores its lines once.
STORE_AFTER = 0.5
_LINE_END = re.compile(r"\r\n?")
# A line that never ends is broken at a space at least this far back, so as not to split a secret.
_CARRIED = 64


class Lines:
    """Takes records and printed text, and keeps an excerpt of them."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.most_bytes = (conf.current().logs or Logs()).max_bytes
        self.excerpt = Excerpt(self.most_bytes)
        # A finalizer or a signal's handler may log while its thread is adding a line.
        self.lock = threading.RLock()
        # What each thread has printed to each stream since its last line end.
        self._unended: dict[tuple[int, str], str] = {}
        # The same for the first bytes of a character.
        self._undecoded: dict[tuple[int, str], bytes] = {}
        self._scrub = job_secrets.of_claim(claim)

    def record(self, level: str, logger: str, text: str) -> None:
        self._add(level, cleaning.printable(logger), self._hidden(text).rstrip("\n"))

    def print(self, stream: str, text: str | bytes) -> None:
        key = threading.get_ident(), stream
        if not isinstance(text, str):
            data = self._undecoded.pop(key, b"") + text
            text, used = codecs.utf_8_decode(data, "backslashreplace", False)
            self._undecoded[key] = data[used:]
        begun = self._unended.pop(key, "")
        ended, line_end, rest = _LINE_END.sub("\n", begun + text).rpartition("\n")
        for line in self._hidden(ended).split("\n") if line_end else ():
            self._add(stream, "", line)
        if begun and len(rest) > self.most_bytes // 8 + _CARRIED:
            end = rest.rfind(" ", -4 * _CARRIED, -_CARRIED) + 1 or -_CARRIED
            self._add(stream, "", self._hidden(rest[:end]))
            rest = rest[end:]
        if rest:
            self._unended[key] = rest

    def end_lines(self) -> None:
        while self._unended:
            (_, stream), text = self._unended.popitem()
            self._add(stream, "", self._hidden(text))

    def extend(self, other: "Lines") -> None:
        with other.lock, self.lock:
            self.excerpt.extend(other.excerpt)
        for key, text in other._unended.items():
            self._unended[key] = self._unended.get(key, "") + text

    def _hidden(self, text: str) -> str:
        return cleaning.without_secrets(text, self._scrub)

    def _add(self, level: str, logger: str, text: str) -> None:
        since = int((monotonic() - self.claim.receipt.received) * 1e6)
        line = excerpt.encode(since, level, logger, cleaning.printable(text), self.most_bytes)
        with self.lock:
            self.excerpt.add(line)


class AttemptLog:
    """Every attempt has one, so it holds nothing until the first line."""

    __slots__ = ("claim", "lines", "outer")

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.lines: Lines | None = None
        # In a test, a job may run inside the one that enqueued it.
        self.outer = current.get()

    @property
    def log(self) -> "AttemptLog":
        return self

    def write(self, act: Callable[[Lines], None]) -> None:
        """A thread or a coroutine that outlives the attempt writes nowhere."""
        if self not in recorder.running:
            return
        if self.lines is None:
            made = Lines(self.claim)
            self.lines = self.lines or made
        act(self.lines)
        recorder.note_change(self)

    def row(self) -> LogRow | None:
        if (lines := self.lines) is None:
            return None
        with lines.lock:
            kept = lines.excerpt
            if not kept.written:
                return None
            return LogRow.of(self.claim, kept.as_json(), kept.written, kept.left_out)


class Helper:
    """A thread or an asyncio task that a job has started.

    It may be a service, such as the consumer of a queue, that goes on to work for other jobs. So
    once another job has run beside it, its lines are held until it ends or its job waits for its
    end, neither of which happens to a service. They then go to the code that started it.
    """

    __slots__ = ("_held", "_latest", "_lock", "_starter", "is_own", "log")

    def __init__(self, starter: "Writer") -> None:
        self.log: AttemptLog = starter.log
        self._starter = starter
        self._latest = recorder.latest if len(recorder.running) == 1 else None
        self._held: Lines | None = None
        self._lock = threading.RLock()
        self.is_own = False
        if isinstance(starter, Helper):
            # A task that keeps starting its successor would otherwise make an endless chain.
            starter._receiver()

    def write(self, act: Callable[[Lines], None]) -> None:
        with self._lock:
            if self.is_own or self._latest is recorder.latest:
                self._receiver().write(act)
            elif self.log in recorder.running:
                self._held = self._held or Lines(self.log.claim)
                act(self._held)

    def note_waiter(self) -> None:
        """The calling code waits for this helper to end, or ends it."""
        if (waiter := current.get()) and waiter.log is self.log:
            self.release()

    def release(self) -> None:
        with self._lock:
            self.is_own, held, self._held = True, self._held, None
            if held is not None:
                self._receiver().write(lambda lines: lines.extend(held))

    def end(self, _task: object = None) -> None:
        with self._lock:
            if self._held is not None:
                self._held.end_lines()
            self.release()

    def _receiver(self) -> "Writer":
        starter = self._starter
        while isinstance(starter, Helper) and starter.is_own:
            starter = self._starter = starter._starter
        return starter


Writer = AttemptLog | Helper
current: ContextVar[Writer | None] = ContextVar("djbus_log", default=None)
if hasattr(os, "register_at_fork"):
    # Nothing stores the lines of a fork, and another thread may have held their lock.
    os.register_at_fork(after_in_child=lambda: current.set(None))


def call_as(
    writer: Writer | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    token = current.set(writer)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)


class Recorder:
    def __init__(self) -> None:
        self.running: set[AttemptLog] = set()
        # It tells a helper whether any attempt has begun since the helper did.
        self.latest: object = None
        self.ended: deque[LogRow] = deque()
        # When each running attempt with new lines is to be stored, and when to look at those next.
        self._changed: dict[AttemptLog, float] = {}
        self.due_at = math.inf
        self.on_change: Callable[[], None] | None = None

    def begin(self, claim: Claim) -> AttemptLog:
        self.running.add(log := AttemptLog(claim))
        self.latest = object()
        current.set(log)
        return log

    def end(self, log: AttemptLog) -> None:
        self.running.discard(log)
        current.set(log.outer)
        if log.lines is not None:
            self._changed.pop(log, None)
            log.lines.end_lines()
            if row := log.row():
                self.ended.append(row)
            log.lines = None

    def note_change(self, log: AttemptLog) -> None:
        if log in self._changed or (lines := log.lines) is None:
            return
        # The whole log is written each time, so a large one is written less often.
        self._changed[log] = at = monotonic() + min(STORE_AFTER + lines.excerpt.size / 2**15, 5)
        if at < self.due_at:
            self.due_at = at
            if self.on_change:
                self.on_change()

    def take_ended(self) -> list[LogRow]:
        return [self.ended.popleft() for _ in range(len(self.ended))]

    def take_running(self, now: float) -> list[LogRow]:
        """The logs of running attempts whose new lines have waited long enough."""
        if now < self.due_at:
            return []
        self.due_at, rows = math.inf, []
        for log, at in self._changed.copy().items():
            if at > now:
                # Logs that fall due close together share a round trip.
                self.due_at = min(self.due_at, max(at, now + STORE_AFTER / 2))
            elif self._changed.pop(log, None) and log in self.running and (row := log.row()):
                rows.append(row)
        return rows


recorder = Recorder()
