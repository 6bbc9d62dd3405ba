"""`djbus.Batch`: a batch by its id. Also which batch a new job joins."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from asgiref.sync import sync_to_async
from django.db import Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from djbus import private_apis, signals
from djbus.conf import values
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import BatchNotFound, WrongState
from djbus.store.arrays import integers
from djbus.tasks import block_threads
from djbus.tasks.hooks import Hook
from djbus.tasks.reporting import job_signals

# Runs the follow-ups of members that have ended outside a worker, as by a cancel.
after_cancel: Hook[Callable[[Caller], None]] = Hook()
# By connection, as a job can join a batch only in the transaction that holds the batch open.
_open_batches: dict[object, int | None] = {}
# A batch fails if the `on_commit` hooks of its block have not run after this many seconds.
_HOOKS_PATIENCE = 3600.0
# The `on_commit` hooks of these packages are djbus's own, and enqueue no members.
_OWN_HOOKS = tuple(
    f"djbus.{package}."
    for package in ("store", "streams", "events", "workflows", "tasks.reporting")
)


def open_batch(caller: Caller) -> int | None:
    if not _open_batches:
        return None
    if caller.connection not in _open_batches:
        block_threads.refuse_enqueue()
    return _open_batches.get(caller.connection)


@contextmanager
def joining(caller: Caller, batch: int | None) -> Iterator[None]:
    outer = _open_batches.get(caller.connection)
    _open_batches[caller.connection] = batch
    try:
        with block_threads.watching(batch):
            yield
    finally:
        if outer is None:
            _open_batches.pop(caller.connection, None)
        else:
            _open_batches[caller.connection] = outer


@contextmanager
def gathering(caller: Caller, batch: int) -> Iterator[None]:
    """Have the block's jobs join the batch, and those of the `on_commit` hooks that it adds."""
    earlier = {
        connection: len(private_apis.commit_hooks(connection))
        for connection in connections.all(initialized_only=True)
    }
    with joining(caller, batch):
        yield
    for connection, count in earlier.items():
        _await_hooks(caller, batch, connection, count)


def _await_hooks(caller: Caller, batch: int, connection: BaseDatabaseWrapper, start: int) -> None:
    """Keep the batch open until the connection's hooks, from the index `start` on, have run."""
    hooks = private_apis.commit_hooks(connection)
    places = [place for place in range(start, len(hooks)) if not _is_own(hooks[place][1])]
    if not places:
        return
    hold = None
    # A test case never commits, so there the batch would wait in vain.
    if not private_apis.is_in_test_case(connection):
        [[(hold,)]] = caller.run(Call("hold_batch", [batch, _HOOKS_PATIENCE]))

    def release(has_failed: bool) -> None:
        nonlocal hold
        if hold is not None:
            caller.run(Call("release_batch", [hold, has_failed]))
            hold = None
            after_cancel.require()(caller)

    def as_member(hook: Callable[[], object], is_last: bool) -> Callable[[], None]:
        def run() -> None:
            try:
                with joining(caller, batch):
                    hook()
            except Exception:
                # The hold expires by itself, so a second error need not hide the hook's.
                with suppress(Error):
                    release(has_failed=True)
                raise
            if is_last:
                release(has_failed=False)

        return run

    for place in places:
        savepoints, hook, is_robust = hooks[place]
        hooks[place] = (savepoints, as_member(hook, place == places[-1]), is_robust)


def _is_own(hook: Callable[[], object]) -> bool:
    return str(getattr(getattr(hook, "func", hook), "__module__", "")).startswith(_OWN_HOOKS)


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
        with transaction.atomic(caller.alias), gathering(caller, self._number):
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
