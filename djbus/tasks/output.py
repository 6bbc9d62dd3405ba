"""What one job prints, kept apart from what the other threads of its process print."""

import io
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from djbus.tasks.serialization.errors import storable


class Output(io.TextIOBase):
    """Keeps the start and the end of what is written, and counts what it drops between them."""

    def __init__(self, longest: int) -> None:
        self._half = max(longest // 2 - 20, 0)
        self._start = self._end = ""
        self._dropped = 0
        # A command may hand its `stdout` to threads of its own.
        self._lock = threading.RLock()

    def write(self, text: str) -> int:
        with self._lock:
            room = self._half - len(self._start)
            self._start += text[:room]
            self._end += text[room:]
            if (excess := len(self._end) - self._half) > 0:
                self._end, self._dropped = self._end[excess:], self._dropped + excess
        return len(text)

    def text(self) -> str:
        gap = f" [... {self._dropped:,} characters ...] " if self._dropped and self._half else ""
        whole = self._start + gap + self._end
        return storable(whole, len(whole))


_current: ContextVar[Output | None] = ContextVar("djbus_output", default=None)
_lock = threading.Lock()
_captures: list[Output] = []


class _Switch:
    """Stands in for sys.stdout or sys.stderr while the output of any thread is being captured."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return (_current.get() or self.stream).write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        (_current.get() or self.stream).writelines(lines)

    def isatty(self) -> bool:
        return (_current.get() or self.stream).isatty()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


# Never freed: `print` in another thread uses sys.stdout without holding a reference to it.
_switches = {"stdout": _Switch(sys.stdout), "stderr": _Switch(sys.stderr)}


@contextmanager
def captured(longest: int) -> Iterator[Output]:
    output = Output(longest)
    token = _current.set(output)
    with _lock:
        _captures.append(output)
        for name, switch in _switches.items() if len(_captures) == 1 else ():
            if getattr(sys, name) is not switch:
                switch.stream = getattr(sys, name)
                setattr(sys, name, switch)
    try:
        yield output
    finally:
        _current.reset(token)
        with _lock:
            _captures.remove(output)
            for name, switch in () if _captures else _switches.items():
                if getattr(sys, name) is switch:
                    setattr(sys, name, switch.stream)
