"""The results of the jobs that a job came after, read a page at a time."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, overload

from asgiref.sync import sync_to_async

from djbus.db.caller import Caller
from djbus.exceptions import BusError, JobNotFound
from djbus.store import dependencies
from djbus.tasks.serialization import codec


class Results(Sequence[Any]):
    """Holds one page, so reading in order takes a query for each page and no more memory."""

    def __init__(self, job: int | str, count: int) -> None:
        if isinstance(job, str) and count:
            raise BusError(
                "results() needs djbus.Backend, as another backend ignores after=. "
                "In a test, use djbus.testing.inline() or drain()."
            )
        self._job, self._count = job, count
        self._start = 0
        self._page: list[dependencies.Kept] = []

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<the {self._count:,} results that job {self._job} came after>"

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        rank = range(self._count)[index]
        if isinstance(rank, range):
            return [self[one] for one in rank]
        if not self._holds(rank):
            # Load the page that ends here, or reading backwards takes a query for each result.
            self._load(max(rank - len(self._page) + 1, 0) if rank == self._start - 1 else rank)
        if not self._holds(rank):
            self._load(rank)
        kept = self._page[rank - self._start]
        if not kept.is_kept:
            raise JobNotFound(
                f"The result of job {kept.job} was not kept until job {self._job} was enqueued. "
                "Give its task a longer keep, or enqueue both in one transaction."
            )
        return None if kept.result is None else codec.decode(kept.result)

    async def __aiter__(self) -> AsyncIterator[Any]:
        for rank in range(self._count):
            if not self._holds(rank):
                await sync_to_async(self._load)(rank)
            yield self[rank]

    def simplest(self) -> Sequence[Any]:
        """Give a plain list if the results fit on one page, and otherwise this lazy sequence."""
        if self._count:
            self._load(0)
        return list(self) if len(self._page) == self._count else self

    def _holds(self, rank: int) -> bool:
        return 0 <= rank - self._start < len(self._page)

    def _load(self, start: int) -> None:
        self._start, self._page = start, dependencies.results(Caller(), int(self._job), start)
        if not self._page:
            raise JobNotFound(f"Job {self._job} is no longer kept, nor what it came after.")
