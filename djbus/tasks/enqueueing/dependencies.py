"""The jobs that a new job comes after, and the batch that it joins."""

from collections.abc import Sequence

from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, JobNotFound
from djbus.store import dependencies, hints, unkept
from djbus.store.rows import Extras, JobRow
from djbus.tasks import ids
from djbus.tasks.definition import OwnTask
from djbus.tasks.options import Unkept


class After:
    """The jobs that the new jobs of one statement come after."""

    def __init__(self) -> None:
        self._needed: set[int] = set()
        # These leave no row when they succeed, so it is no error if they are missing.
        self._unkept: set[unkept.Evidence] = set()

    def add(self, task: OwnTask) -> list[int]:
        if task.unique and task.unique.on_conflict == "replace":
            raise InvalidOption(
                f'{task.module_path} has on_conflict="replace", so it cannot take after=: '
                "the job that it replaces would not wait."
            )
        numbers = [ids.job_id(job) for job in task.after]
        self._needed.update(numbers)
        self._unkept.update(job.evidence for job in task.after if type(job) is Unkept)
        return numbers

    def check(self, caller: Caller) -> bool:
        """Whether the jobs must wait. Call it in the transaction that inserts them."""
        succeeded = unkept.succeeded_if_gone(caller, list(self._unkept))
        required = dependencies.lock(caller, self._needed)
        if unknown := sorted(set(required.unknown) - succeeded):
            more = f", nor {len(unknown) - 1:,} more of them" if unknown[1:] else ""
            raise JobNotFound(
                f"after= names job {unknown[0]}, which does not exist{more}. It was never "
                "committed, or it finished and was not kept."
            )
        if not required.are_met:
            hints.send_on_commit(caller, hints.Hints.of_followups())
        return not required.are_met


def attach(
    row: JobRow, batch: int | None, after: Sequence[int] = (), waits: bool = False
) -> JobRow:
    if batch is None and not after:
        return row
    return row.adding(Extras(batch=batch, after=after or None, blocked=waits or None))


def unmet_by(holder: int, row: JobRow) -> str | None:
    """Why the holder of the row's unique key cannot stand in for it, as the end of a sentence."""
    batch, after = row.extras.batch, row.extras.after or ()
    if batch is None and not after:
        return None
    other_batch, not_awaited = dependencies.shortfall(Caller(), holder, batch, after)
    if not_awaited:
        return (
            f", and does not wait for job {not_awaited}, which after= names. "
            "Give this call a key of its own, or cancel that holder"
        )
    if other_batch:
        return (
            f", and is a member of batch {other_batch}, so this batch cannot wait for it. "
            "Give this call a key of its own, or enqueue it once that holder has ended"
        )
    return None


def refuse_after(task: OwnTask, what: str) -> None:
    if task.after:
        raise InvalidOption(f"{what} cannot take after=, as {task.module_path} has here.")
