"""What a slot remembers of its crashed children, and what one wrote as it failed to start."""

import os
import re
from contextlib import suppress
from typing import Any

from djbus.runtime.process.shared_state import nameless_file
from djbus.tasks.serialization.errors import storable
from djbus.tasks.serialization.redaction import without_digest

# A child that has run for this many seconds ends a streak of crashes.
_STREAK_ENDS_AFTER = 60.0
_SHORTEST_PROOF = 5.0
_LONGEST_TAIL, _LONGEST_MESSAGE = 2**16, 500
_TRACEBACK = re.compile(
    r"^Traceback \(most recent call last\):\n(?: .*\n)+([\w.<>]+)(?:: (.*))?$", re.MULTILINE
)


class Crashes:
    def __init__(self) -> None:
        self.count = self._streak = 0
        self.is_loop = False
        # Whether the last child had run for long, so that its crash is no sign of a loop.
        self.is_lone = False
        self._last: dict[str, Any] = {}
        self._ended_at = self._next_at = self._proof = 0.0

    def add(self, now: float, lived: float, wait: float, **last: Any) -> None:
        """`last` has the facts of `insight.processes.restarts.Restarts` about this exit."""
        had_started = last["had_started"]
        self.count += 1
        self.is_lone = had_started and lived >= _STREAK_ENDS_AFTER
        self._streak = 1 if self.is_lone else self._streak + 1
        self.is_loop = self._streak >= (3 if had_started else 2)
        self._last, self._ended_at, self._next_at = last, now, now + wait
        proof = min(max(2 * lived, _SHORTEST_PROOF), _STREAK_ENDS_AFTER)
        self._proof = proof if had_started else 0

    def note_running(self, lived: float) -> None:
        """A loop is over once a child has started, and has well outlived the last one."""
        self.is_loop &= lived < self._proof
        if lived >= _STREAK_ENDS_AFTER:
            self._streak = 0

    def as_of(self, born: float) -> dict[str, Any] | None:
        """Times count from a process's start, which its row has by the database's clock."""
        if not self.count:
            return None
        times = {"ended": self._ended_at - born, "next_try": self._next_at - born}
        return {"count": self.count, "is_loop": self.is_loop, **times, **self._last}


class StartupOutput:
    """Stands in for a child's standard error until it has started, and passes everything on.

    An error in the project's settings ends a child before any code of djbus can report it.
    """

    def __init__(self) -> None:
        self._file = os.fdopen(nameless_file(), "rb", buffering=0)
        self.descriptor = self._file.fileno()
        self._passed, self._tail = 0, b""

    def pass_on(self) -> None:
        while data := os.pread(self.descriptor, _LONGEST_TAIL, self._passed):
            self._passed += len(data)
            self._tail = (self._tail + data)[-_LONGEST_TAIL:]
            with suppress(OSError), open(2, "wb", closefd=False) as stderr:
                stderr.write(data)

    def close(self) -> None:
        self.pass_on()
        self._file.close()

    def error(self) -> dict[str, str]:
        return last_error(self._tail.decode(errors="replace"))


def last_error(output: str) -> dict[str, str]:
    """The class and the message of the last traceback, or else the last line."""
    plain = re.sub(r"\x1b\[[\d;]*m", "", output)
    last_line = plain.strip().rpartition("\n")[2]
    error_class, message = (_TRACEBACK.findall(plain) or [("", last_line)])[-1]
    return {
        "error_class": storable(error_class, _LONGEST_MESSAGE),
        "message": storable(without_digest(message), _LONGEST_MESSAGE),
    }
