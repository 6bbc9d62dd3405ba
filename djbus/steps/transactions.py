"""The transactions that are open around a step: a task's is refused, and a test's is allowed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.pq import TransactionStatus

from djbus.db.caller import Caller
from djbus.exceptions import StepError

# By alias, how many atomic blocks were open as a test helper began the job.
_outer_blocks: ContextVar[dict[str, int] | None] = ContextVar("djbus_outer_blocks", default=None)


def refuse_open(name: str) -> None:
    outer = _outer_blocks.get() or {}
    for connection in connections.all(initialized_only=True):
        is_manual = (
            connection.connection and not connection.in_atomic_block and not connection.autocommit
        )
        if is_manual or len(connection.atomic_blocks) > outer.get(connection.alias, 0):
            raise StepError(
                f"The step {name!r} is inside a transaction on {connection.alias!r}, which could "
                "roll back what the step records as done. Take it outside, or use atomic_step()."
            )


@contextmanager
def inside_test() -> Iterator[None]:
    """Let a job take steps inside the transactions that are open now."""
    opened = connections.all(initialized_only=True)
    token = _outer_blocks.set({one.alias: len(one.atomic_blocks) for one in opened})
    try:
        yield
    finally:
        _outer_blocks.reset(token)


def is_inside_test() -> bool:
    return _outer_blocks.get() is not None


@contextmanager
def recoverable() -> Iterator[None]:
    """In a test's transaction, let a failed query undo only its own step, and no earlier one."""
    connection = Caller().connection if _outer_blocks.get() else None
    if connection is None or not connection.in_atomic_block:
        yield
        return
    savepoint = connection.savepoint()
    assert savepoint is not None
    try:
        yield
    finally:
        if is_broken(connection):
            connection.set_rollback(False)
            connection.savepoint_rollback(savepoint)
        connection.savepoint_commit(savepoint)


def is_broken(connection: BaseDatabaseWrapper) -> bool:
    return connection.in_atomic_block and (
        connection.needs_rollback
        or connection.connection.pgconn.transaction_status == TransactionStatus.INERROR
    )
