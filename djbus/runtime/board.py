"""Memory that a child shares with its parent, which can read it even after the child's crash."""

import mmap
import os
import tempfile

_READY, _DRAINING, _IDLE, _ATTEMPTS, _FAILURES, _HEADER = range(6)


def nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("djbus")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Flag:
    def __init__(self, cell: int) -> None:
        self._cell = cell

    def __get__(self, board: "Board", owner: type) -> bool:
        return bool(board.cells[self._cell])

    def __set__(self, board: "Board", value: bool) -> None:
        board.cells[self._cell] = value


class Board:
    # The child has started up.
    ready = _Flag(_READY)
    # The child must claim nothing more, and exit once it holds no job.
    draining = _Flag(_DRAINING)
    # The child holds no job and knows of none to claim.
    idle = _Flag(_IDLE)

    def __init__(self, descriptor: int) -> None:
        self.cells = memoryview(mmap.mmap(descriptor, 0)).cast("q")
        # For each thread, the id of the job that it is running, or 0.
        self.running = self.cells[_HEADER:]

    def count(self, attempts: int, failures: int) -> None:
        self.cells[_ATTEMPTS] += attempts
        self.cells[_FAILURES] += failures

    @property
    def counts(self) -> tuple[int, int]:
        """The attempts that have ended in this child, and how many of them failed."""
        return self.cells[_ATTEMPTS], self.cells[_FAILURES]

    @staticmethod
    def allocate(threads: int) -> int:
        """A descriptor for the parent and the child to build their boards from."""
        descriptor = nameless_file()
        os.ftruncate(descriptor, 8 * (_HEADER + max(threads, 1)))
        return descriptor
