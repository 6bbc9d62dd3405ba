"""`djbus.Batch`: a batch by its id. Also which batch a new job joins."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from asgiref.sync import sync_to_async
from django.db import transaction

from djbus import signals
from djbus.conf import values
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import BatchNotFound, WrongState
from djbus.store.arrays import integers
from djbus.tasks.hooks import Hook
from djbus.tasks.reporting import job_signals

# Runs the follow-ups of the members that a cancel has ended.
after_cancel: Hook[Callable[[Caller], None]] = Hook()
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


class Counts(NamedTuple):
    """`failed` are the members that are dead, cancelled, discarded or expired."""

    total: int
    pending: int
    succeeded: int
    failed: int


class _State(NamedTuple):
    name: str
    counts: Counts
    is_cancelled: bool


class Batch:
    """What `djbus.batch` gives. Find it again by its id: `djbus.Batch(order.batch_id).counts()`."""

    def __init__(self, id: str | int) -> None:
        digits = re.fullmatch(r"\s*([0-9]{1,18})\s*", str(id)) if type(id) in (str, int) else None
        if digits is None:
            raise BatchNotFound(f"{values.brief(id)} is not the id of a batch.")
        self._number = int(digits[1])

    def __repr__(self) -> str:
        return f"<Batch {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Batch) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self._number)

    @property
    def id(self) -> str:
        return str(self._number)

    @property
    def name(self) -> str:
        return self._read().name

    def counts(self) -> Counts:
        """Count its members exactly, those of inner batches too: `batch.counts().pending`."""
        return self._read().counts

    async def acounts(self) -> Counts:
        return await sync_to_async(self.counts)()

    @contextmanager
    def extend(self) -> Iterator[Self]:
        """Add members, all or none: `with djbus.current_job().batch.extend(): ...`."""
        caller = Caller()
        with transaction.atomic(caller.alias), joining(caller, self._number):
            caller.run(Call("lock_batch", [self._number]))
            if self._read().is_cancelled:
                raise WrongState(f"Batch {self.id} was cancelled, so it takes no more members.")
            yield self

    def cancel(self, *, by: str | None = None) -> None:
        """Cancel its waiting members and have its running ones stop, in inner batches too."""
        caller = Caller()
        if not self.counts().pending:
            raise WrongState(f"Batch {self.id} has no waiting or running member to cancel.")
        caller.run(Call("cancel_batch", [self._number, str(by or "")]))
        job_signals.send_about(f"batch {self.id}", signals.batch_cancelled, batch=self, by=by)
        after_cancel.require()(caller)

    def _read(self) -> _State:
        [rows] = Caller().run(Call("batch_counts", [integers([self._number])]))
        if not rows:
            raise BatchNotFound(
                f"There is no batch {self.id}. It was never committed, or it finished and is no "
                "longer kept."
            )
        _, name, total, succeeded, dead, dropped, cancelled_by = rows[0]
        counts = Counts(total, total - succeeded - dead - dropped, succeeded, dead + dropped)
        return _State(name, counts, cancelled_by is not None)
