"""A worker's unstored outcomes, in shared memory from which its supervisor can recover them.

Entries are appended to one of two files. When that is full, the outcomes that are still unstored
are copied to the other, so at any moment the two hold them all. An entry that is out of date does
no harm, since its claim number fences it.
"""

import json
import marshal
import mmap
import os
import struct
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from zlib import crc32

from djbus.runtime.process.shared_state import nameless_file
from djbus.store.outcomes import Failure, Outcome, Setback, Success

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
        self._memory = _fill(self._current, b"")

    def record(self, outcome: Outcome) -> None:
        # `marshal` is the quickest, most so in its version 2, but takes only exact built-in types.
        body = marshal.dumps(outcome[:] if type(outcome) is Success else json.dumps(outcome), 2)
        self._unstored[outcome[:2]] = entry = _HEADER.pack(len(body), crc32(body)) + body
        try:
            self._memory.write(entry)
        except ValueError:
            self._write_or_switch(entry)

    def forget(self, claims: Iterable[tuple[int, int]]) -> None:
        pop = self._unstored.pop
        for claim in claims:
            pop(claim, None)

    def _write_or_switch(self, entry: bytes) -> None:
        # A process that is out of memory or descriptors still stores its outcomes itself.
        with self._lock, suppress(OSError):
            try:
                self._memory.write(entry)
            except ValueError:
                # Once it is closed, every other writer waits for the lock.
                self._memory.close()
                self._memory = _fill(self._other, b"".join(self._unstored.copy().values()))
                self._current, self._other = self._other, self._current
                os.ftruncate(self._other, 0)


def _fill(file: int, entries: bytes) -> mmap.mmap:
    os.ftruncate(file, 2 * len(entries) + SPARE_BYTES)
    memory = mmap.mmap(file, 0)
    memory.write(entries)
    return memory


def allocate() -> tuple[int, ...]:
    return nameless_file(), nameless_file()


def recover(files: Iterable[int]) -> dict[tuple[int, int], Outcome]:
    """What a worker that has ended recorded, by job and claim. It may have stored some of it."""
    return {outcome[:2]: outcome for file in files for outcome in _read(file)}


def _read(file: int) -> Iterator[Outcome]:
    if not (size := os.fstat(file).st_size):
        return
    with mmap.mmap(file, size) as memory:
        while len(header := memory.read(_HEADER.size)) == _HEADER.size:
            length, checksum = _HEADER.unpack(header)
            if not 0 < length <= size or crc32(body := memory.read(length)) != checksum:
                return
            fields = marshal.loads(body)
            if isinstance(fields, tuple):
                yield Success(*fields)
            else:
                setback = Setback(*json.loads(fields))
                yield setback._replace(failure=setback.failure and Failure(*setback.failure))
