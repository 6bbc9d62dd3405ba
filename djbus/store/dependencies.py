"""The jobs that a job comes after."""

from collections.abc import Iterable
from typing import NamedTuple

from djbus.db import Call, Link
from djbus.store.arrays import integers

# One read of results brings at most this many, and stops once they add up to this size.
_PAGE = 1000
_PAGE_BYTES = 4 * 2**20


class DependencyCheck(NamedTuple):
    # The ids that name no job.
    unknown: list[int]
    # True if all the other jobs have succeeded.
    are_met: bool


class Shortfall(NamedTuple):
    # The holder's batch, if the call's batch does not count it.
    other_batch: int | None
    # A job that the call comes after, and the holder does not.
    not_awaited: int | None


class Kept(NamedTuple):
    job: int
    is_kept: bool
    result: str | None


def lock(link: Link, ids: Iterable[int]) -> DependencyCheck:
    """Keep these jobs' results until the transaction, which enqueues their dependants, commits."""
    [[row]] = link.run(Call("lock_dependencies", [integers(sorted(set(ids)))]))
    return DependencyCheck(*row)


def shortfall(link: Link, holder: int, batch: int | None, after: Iterable[int]) -> Shortfall:
    """How the holder of a unique key falls short of a call in this batch and after these jobs."""
    [[row]] = link.run(Call("holder_shortfall", [holder, batch, integers(list(after))]))
    return Shortfall(*row)


def results(link: Link, job: int, start: int) -> list[Kept]:
    """One page of the results of a job's dependencies, from the rank `start` on."""
    [rows] = link.run(Call("dependency_results", [job, start, _PAGE, _PAGE_BYTES]))
    return [Kept(*row) for row in rows]


def live_in_graph(link: Link, job: int) -> list[int]:
    """The live jobs that any path of dependencies joins to this one."""
    [rows] = link.run(Call("connected_jobs", [job]))
    return sorted(job_id for (job_id,) in rows)
