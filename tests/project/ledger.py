"""
Jobs' own record of what they did.

It is a file, so it outlives a killed process, a rolled-back transaction and a stopped server.
"""

import json
import os
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from django.conf import settings


class Ledger:
    def __init__(self, path=None):
        self.path = Path(path or settings.LEDGER)
        self._parsed = 0, []

    @classmethod
    def create(cls, path):
        Path(path).mkdir()
        Path(path, "entries").touch()
        return cls(path)

    def record(self, kind, name, **facts):
        # The monotonic clock is the same in every process, whatever a test does to the time of day.
        entry = {"kind": kind, "name": name, "pid": os.getpid(), "at": time.monotonic(), **facts}
        # A single appending write: entries from several processes never interleave.
        with (self.path / "entries").open("ab", buffering=0) as file:
            file.write(json.dumps(entry).encode() + b"\n")

    @contextmanager
    def run(self, name, **facts):
        """Records a start, and an end unless the block raises."""
        self.record("start", name, **facts)
        yield self
        self.record("end", name, **facts)

    def entries(self, kind=None, name=None):
        # Tests poll this, so each line is parsed only once.
        offset, entries = self._parsed
        with (self.path / "entries").open("rb") as file:
            file.seek(offset)
            *lines, unfinished = file.read().split(b"\n")
            entries = entries + [SimpleNamespace(**json.loads(line)) for line in lines]
            self._parsed = file.tell() - len(unfinished), entries
        return [each for each in entries if kind in (None, each.kind) and name in (None, each.name)]

    def size(self):
        """Grows with every entry, and is cheap to poll."""
        return (self.path / "entries").stat().st_size

    def starts(self, name=None):
        return self.entries("start", name)

    def ends(self, name=None):
        return self.entries("end", name)

    def started(self):
        """The names of the jobs, in the order of their starts."""
        return [entry.name for entry in self.starts()]

    def hold(self, *names):
        """Blocks a job until the test releases one of these names."""
        while not any((self.path / f"released-{name}").exists() for name in names):
            time.sleep(0.02)

    def release(self, name):
        (self.path / f"released-{name}").touch()
