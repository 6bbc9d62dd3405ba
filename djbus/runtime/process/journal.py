"""A worker's unstored outcomes, in shared memory from which its supervisor can recover them.

Entries are appended to one of two files. When that is full, the outcomes that are still unstored
are copied to the other, so at any moment the two hold them all. An entry that is out of date does
no harm, since its claim number fences it.

A chunk's entry lists its items, since a slot has room only for the id of the leader.
"""

import json
import marshal
import mmap
import os
import struct
import threading
from collections.abc import Iterable, Iterator
from typing import Any
from zlib import crc32

from djbus.runtime.process.shared_state import nameless_file
from djbus.store.claims import Claim
from djbus.store.outcomes import Failure, Outcome, Setback, Success
from djbus.tasks.execution.reports import ChunkReport

# An entry's length and checksum, which tell a whole one from one that a crash cut short.
_HEADER = struct.Struct("QI")
SPARE_BYTES = 2**20


class Journal:
    """Any thread may record. Appending takes no lock, as `mmap.write` is atomic."""

    def __init__(self, files: tuple[int, ...]) -> None:
        for file in files:
            os.set_inheritable(file, False)
        self._current, self._other = files
        self._unstored: dict[tuple[int, int], bytes] = {}
        self._lock = threading.Lock()
        self.has_failed = False
        self._memory = _fill(self._current, b"")

    def record(self, outcome: Outcome) -> None:
        # `marshal` is the quickest, most so in its version 2, but takes only exact built-in types.
        body = marshal.dumps(outcome[:] if type(outcome) is Success else json.dumps(outcome), 2)
        self._unstored[outcome[:2]] = entry = _HEADER.pack(len(body), crc32(body)) + body
        try:
            self._memory.write(entry)
        except ValueError:
            self._write_or_switch(entry)

    def record_chunk(self, leader: Claim) -> None:
        """The entry is kept until the leader's outcome takes its place, or is stored."""
        body = marshal.dumps([leader[:2], [item[:2] for item in leader.members or ()]], 2)
        self._unstored[leader[:2]] = entry = _HEADER.pack(len(body), crc32(body)) + body
        self._write_or_switch(entry)

    def record_items(self, report: ChunkReport) -> None:
        for item in sorted(report.items, key=lambda item: item.claim.id == report.claim.id):
            if item.settled is None:
                self.record(item.outcome)

    def forget(self, claims: Iterable[tuple[int, int]]) -> None:
        pop = self._unstored.pop
        for claim in claims:
            pop(claim, None)

    def _write_or_switch(self, entry: bytes) -> None:
        with self._lock:
            try:
                self._memory.write(entry)
            except ValueError:
                self._switch()

    def _switch(self) -> None:
        try:
            # Once it is closed, every other writer waits for the lock.
            self._memory.close()
            self._memory = _fill(self._other, b"".join(self._unstored.copy().values()))
            self._current, self._other = self._other, self._current
            os.ftruncate(self._other, 0)
        except OSError:
            # A process that is out of memory or descriptors still stores its outcomes itself.
            self.has_failed = True


def _fill(file: int, entries: bytes) -> mmap.mmap:
    os.ftruncate(file, 2 * len(entries) + SPARE_BYTES)
    memory = mmap.mmap(file, 0)
    memory.write(entries)
    return memory


def allocate() -> tuple[int, ...]:
    return nameless_file(), nameless_file()


def recover(files: Iterable[int]) -> dict[tuple[int, int], Outcome]:
    """What a worker that has ended recorded, by job and claim. It may have stored some of it."""
    found: list[Outcome] = []
    for fields in _read(files):
        if isinstance(fields, tuple):
            found.append(Success(*fields))
        elif isinstance(fields, str):
            setback = Setback(*json.loads(fields))
            found.append(setback._replace(failure=setback.failure and Failure(*setback.failure)))
    return {outcome[:2]: outcome for outcome in found}


def chunks(files: Iterable[int]) -> dict[int, list[tuple[int, int]]]:
    """By the leader's id, the ids and claim numbers of the items of its latest chunk."""
    entries = sorted(fields for fields in _read(files) if isinstance(fields, list))
    return {leader: items for (leader, _), items in entries}


def _read(files: Iterable[int]) -> Iterator[Any]:
    """The files are not mapped, as a worker that still runs may cut one short."""
    for file in files:
        size, at = os.fstat(file).st_size, 0
        data = memoryview(os.pread(file, size, 0))
        while at + _HEADER.size <= len(data):
            length, checksum = _HEADER.unpack_from(data, at)
            body = data[at + _HEADER.size :][:length]
            if not 0 < length <= size or crc32(body) != checksum:
                break
            yield marshal.loads(body)
            at += _HEADER.size + length
