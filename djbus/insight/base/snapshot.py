"""One consistent view of the database, for as long as an answer takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, wraps
from typing import Any, TypeVar

from django.db import OperationalError, transaction
from psycopg.errors import LockNotAvailable

from djbus.db import Rows, routines
from djbus.db.caller import Caller
from djbus.insight.base import table_locks

T = TypeVar("T")
_PLANNER = "SELECT set_config('enable_seqscan', %s, true), set_config('enable_sort', %s, true)"


class Snapshot:
    def __init__(self, caller: Caller) -> None:
        self._connection = caller.connection
        self.schema = caller.schema()
        self.memo: dict[object, Any] = {}
        self.is_locked_out = False

    @cached_property
    def now(self) -> datetime:
        # The name marks the query as one of djbus's, which follow a test's clock.
        [(now,)] = self.rows("SELECT clock_timestamp() AS djbus_now")
        moment: datetime = now
        return moment

    def age(self, moment: datetime) -> float:
        return (self.now - moment).total_seconds()

    def rows(self, sql: str, arguments: Sequence[Any] | Mapping[str, Any] = ()) -> Rows:
        with self._connection.cursor() as cursor:
            cursor.execute(routines.bind(sql), arguments)
            return cursor.fetchall() if cursor.description else []

    def unless_locked(self, read: Callable[["Snapshot"], T]) -> T | None:
        """Give None if this read, or an earlier one, has met a table that stays locked."""
        if not self.is_locked_out:
            try:
                with transaction.atomic(self._connection.alias):
                    return read(self)
            except OperationalError as error:
                if not isinstance(error.__cause__, LockNotAvailable):
                    raise
        self.is_locked_out = True
        return None

    @contextmanager
    def planner_free(self) -> Iterator[None]:
        """Allow scans and sorts, for queries that no index serves."""
        self.rows(_PLANNER, ["on", "on"])
        yield
        self.rows(_PLANNER, ["off", "off"])


@contextmanager
def reading() -> Iterator[Snapshot]:
    """Open a snapshot. Its plans must use indexes, as the live table's statistics mislead.

    Inside the caller's own transaction it sees what that sees, and leaves no setting behind.
    It raises `TableLocked` rather than wait long for a lock.
    """
    caller = Caller()
    snapshot, own = Snapshot(caller), not caller.in_transaction
    try:
        with transaction.atomic(caller.alias):
            if own:
                snapshot.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            snapshot.rows(
                f"{_PLANNER}, set_config('jit', 'off', true), set_config('search_path', %s, true), "
                "set_config('work_mem', '32MB', true), set_config('lock_timeout', %s, true)",
                ["off", "off", snapshot.schema, f"{table_locks.PATIENCE}s"],
            )
            yield snapshot
            transaction.set_rollback(True, caller.alias)
    except OperationalError as error:
        if not isinstance(error.__cause__, LockNotAvailable):
            raise
        locks = table_locks.read(snapshot.rows, snapshot.schema)
        raise table_locks.TableLocked(str(table_locks.unreadable(locks))) from error.__cause__


def remembered(read: Callable[[Snapshot], T]) -> Callable[[Snapshot], T]:
    """Cache a read for the life of the snapshot, since several parts of one answer need it."""

    @wraps(read)
    def recall(snapshot: Snapshot) -> T:
        if read not in snapshot.memo:
            snapshot.memo[read] = read(snapshot)
        found: T = snapshot.memo[read]
        return found

    return recall


def among(ids: Iterable[int]) -> list[int]:
    """Pad ids for `id__in`, as Django skips an empty list and a page's query count is fixed."""
    return [*ids, 0]
