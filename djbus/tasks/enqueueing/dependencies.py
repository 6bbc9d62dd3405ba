"""What ties a new job to others: the jobs that it comes after, and the batch that it joins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, JobNotFound
from djbus.store import dependencies, hints
from djbus.store.rows import Extras, JobRow
from djbus.tasks import ids
from djbus.tasks.definition import AnyTask
from djbus.tasks.options import Unkept

# By connection, as a job can join a batch only in the transaction that holds the batch open.
_open_batches: dict[object, int | None] = {}


def open_batch(caller: Caller) -> int | None:
    return _open_batches.get(caller.connection)


@contextmanager
def joining(caller: Caller, batch: int | None) -> Iterator[None]:
    outer = open_batch(caller)
    _open_batches[caller.connection] = batch
    try:
        yield
    finally:
        if outer is None:
            _open_batches.pop(caller.connection, None)
        else:
            _open_batches[caller.connection] = outer


class After:
    """The jobs that the new jobs of one statement come after."""

    def __init__(self) -> None:
        self._needed: set[int] = set()
        # Those that leave no row when they succeed.
        self._unkept: set[int] = set()

    def add(self, task: AnyTask, after: Sequence[str | int]) -> list[int]:
        unique = getattr(task, "unique", None)
        if unique and unique.on_conflict == "replace":
            raise InvalidOption(
                f'{task.module_path} has on_conflict="replace", so it cannot take after=: '
                "the job that it replaces would not wait."
            )
        numbers = [ids.job_id(job) for job in after]
        self._needed.update(numbers)
        self._unkept.update(int(job) for job in after if type(job) is Unkept)
        return numbers

    def check(self, caller: Caller) -> bool:
        """Whether the jobs must wait. Call it in the transaction that inserts them."""
        required = dependencies.require(caller, self._needed)
        if unknown := sorted(set(required.unknown) - self._unkept):
            more = f", nor {len(unknown) - 1:,} more of them" if unknown[1:] else ""
            raise JobNotFound(
                f"after= names job {unknown[0]}, which does not exist{more}. It was never "
                "committed, or it finished and was not kept."
            )
        if not required.are_met:
            hints.send_on_commit(caller, hints.Hints.of_followups())
        return not required.are_met


def tied(row: JobRow, batch: int | None, after: Sequence[int] = (), waits: bool = False) -> JobRow:
    if batch is None and not after:
        return row
    return row.adding(Extras(batch=batch, after=after or None, blocked=waits or None))


def refuse_after(task: AnyTask, what: str) -> None:
    if getattr(task, "after", None):
        raise InvalidOption(f"{what} cannot take after=, as {task.module_path} has here.")
