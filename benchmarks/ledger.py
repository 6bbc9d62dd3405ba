"""The jobs' own record of what ran, kept apart from any queue's word for it.

Each worker process appends (number, time) pairs to a memory-mapped file of its own. That takes
no lock and no system call, and what was written outlives a killed process.
"""

import bisect
import itertools
import mmap
import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from benchmarks.exceptions import TrialError

FOLDER_VARIABLE = "BENCHMARK_LEDGER"
# The files are sparse: only the part that is written takes memory.
CAPACITY = 1 << 24
FILE_SIZE = CAPACITY * 2 * 8

_page: "tuple[memoryview[float], Iterator[int]] | None" = None
_opening = threading.Lock()


def record(number: int) -> None:
    """Note that this job has started. It is the whole body of every contender's task."""
    now = monotonic()
    cells, slots = _page or _open_page()
    slot = next(slots)
    cells[slot] = number
    cells[slot + 1] = now


def _open_page() -> "tuple[memoryview[float], Iterator[int]]":
    # Opened by the first job, not at import, so that each forked worker gets its own.
    global _page
    with _opening:
        if _page is None:
            path = Path(os.environ[FOLDER_VARIABLE], f"{os.getpid()}.new")
            with path.open("xb") as file:
                file.truncate(FILE_SIZE)
            _page = _map(path.rename(path.with_suffix(".page"))), itertools.count(0, 2)
        return _page


def _map(path: Path) -> "memoryview[float]":
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


class Start(NamedTuple):
    time: float
    number: int
    pid: int


class Ledger:
    """Reads the pages of all worker processes, also while they are being written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pages: dict[int, memoryview[float]] = {}

    def pids(self) -> list[int]:
        """The processes that have run a job."""
        for path in self.folder.iterdir():
            if path.suffix == ".page" and int(path.stem) not in self._pages:
                self._pages[int(path.stem)] = _map(path)
        return list(self._pages)

    def count(self) -> int:
        """Jobs started so far. Cheap enough to poll, but may run a job per thread ahead."""
        return sum(self._length(pid) for pid in self.pids())

    def starts(self) -> list[Start]:
        """Every start, oldest first."""
        starts: list[Start] = []
        for pid in self.pids():
            # The search may stop at a slot that a killed thread took and never filled.
            cells = self._pages[pid][: self._length(pid) * 2 + mmap.PAGESIZE].tolist()
            pairs = zip(cells[::2], cells[1::2], strict=True)
            starts.extend(Start(time, int(number), pid) for number, time in pairs if time)
        return sorted(starts)

    def _length(self, pid: int) -> int:
        return bisect.bisect_left(self._pages[pid][1::2], True, key=lambda time: not time)


def check_exactly_once(starts: Iterable[Start], sent: range, *, cut_short: bool = False) -> None:
    """Raise unless each job that was sent ran once. In a run cut short, some need not have run."""
    runs = Counter(start.number for start in starts)
    faults = {
        "ran more than once": [number for number, times in runs.items() if times > 1],
        "ran but were never sent": [number for number in runs if number not in sent],
        "never ran": [] if cut_short else [number for number in sent if number not in runs],
    }
    found = [
        f"{len(numbers):,} {fault} (the first is number {min(numbers)})"
        for fault, numbers in faults.items()
        if numbers
    ]
    if found:
        raise TrialError(f"Of {len(sent):,} jobs, {'; '.join(found)}.")
