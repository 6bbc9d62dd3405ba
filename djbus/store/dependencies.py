"""The jobs that a job comes after."""

from collections.abc import Iterable
from typing import NamedTuple

from djbus.db import Call, Link
from djbus.store.arrays import integers

# One read of results brings at most this many, and stops once they add up to this size.
_PAGE = 1000
_PAGE_BYTES = 4 * 2**20


class Required(NamedTuple):
    unknown: list[int]
    # All the others have succeeded.
    are_met: bool


class Kept(NamedTuple):
    job: int
    is_kept: bool
    result: str | None


def require(link: Link, ids: Iterable[int]) -> Required:
    """In the transaction that then enqueues their dependants."""
    [[row]] = link.run(Call("lock_dependencies", [integers(sorted(set(ids)))]))
    return Required(*row)


def results(link: Link, job: int, start: int) -> list[Kept]:
    [rows] = link.run(Call("dependency_results", [job, start, _PAGE, _PAGE_BYTES]))
    return [Kept(*row) for row in rows]


def live_in_graph(link: Link, job: int) -> list[int]:
    [rows] = link.run(Call("connected_jobs", [job]))
    return sorted(number for (number,) in rows)
