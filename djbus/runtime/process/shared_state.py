"""Memory that a child shares with its parent, which can read it even after the child's crash.

Times are those of `time.monotonic`, in microseconds. That clock is the same in every process.
"""

import mmap
import os
import tempfile

# A child's loop renews `stepped_at` at least this often, in seconds, even with nothing to do.
LONGEST_PAUSE = 1.0
_HEADER = 17
_COLUMNS = 5


def nameless_file() -> int:
    if hasattr(os, "memfd_create"):  # macOS has none.
        return os.memfd_create("djbus")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def stamp(seconds: float) -> int:
    return int(seconds * 1e6)


def age(stamped: int, now: float) -> float:
    return now - stamped / 1e6


class _Number:
    def __init__(self, cell: int) -> None:
        self._cell = cell

    def __get__(self, shared: "SharedState", owner: type) -> int:
        return shared.cells[self._cell]

    def __set__(self, shared: "SharedState", value: int) -> None:
        shared.cells[self._cell] = value


class SharedState:
    # The child has started up.
    ready = _Number(0)
    # The child must claim nothing more, and exit once it holds no job.
    draining = _Number(1)
    # The child is draining, and its jobs have only the drain time left.
    stopping = _Number(2)
    # The child must claim nothing, and stay.
    quiet = _Number(3)
    # The child holds no job and knows of none to claim.
    idle = _Number(4)
    # The child has run as many jobs as it may.
    reached_max_jobs = _Number(5)
    # The last step of its loop failed.
    failing = _Number(6)
    # The attempts that have ended in it, how many of them failed, and the claims that it holds.
    attempts = _Number(7)
    failures = _Number(8)
    held = _Number(9)
    # When a step of its loop last succeeded, and when it last could run any Python at all.
    stepped_at = _Number(10)
    responsive_at = _Number(11)
    # The parent raises the first to ask for stacks, and the child the second as it gives them.
    stack_requests = _Number(12)
    stack_replies = _Number(13)
    # When the database last failed a step of its loop, as it does for a lock or a full disk.
    refused_at = _Number(14)
    # An outcome could not be written to its journal.
    journal_failed = _Number(15)
    # For a scheduler whose duties others do: how many times as long it waits between them.
    slowed_by = _Number(16)

    def __init__(self, descriptor: int) -> None:
        self.cells = memoryview(mmap.mmap(descriptor, 0)).cast("q")
        slots = (len(self.cells) - _HEADER) // _COLUMNS
        columns = (self.cells[_HEADER + n * slots :][:slots] for n in range(_COLUMNS))
        # For each slot: the id of its job or 0, negated if that is not running in this process;
        # when its time is up, or 0; the id again once it is cancelled; the thread that runs it;
        # and the length of its timeout.
        self.running, self.deadlines, self.cancelled, self.threads, self.timeouts = columns

    @property
    def is_busy(self) -> bool:
        return any(self.running)

    @staticmethod
    def allocate(slots: int) -> int:
        """Give a descriptor from which the parent and the child each build a `SharedState`."""
        descriptor = nameless_file()
        os.ftruncate(descriptor, 8 * (_HEADER + _COLUMNS * max(slots, 1)))
        return descriptor
