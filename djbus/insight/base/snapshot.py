"""One consistent view of the database, for as long as an answer takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, wraps
from typing import Any, TypeVar

from django.db import transaction

from djbus.db import Rows, routines
from djbus.db.caller import Caller

T = TypeVar("T")
_PLANNER = "SELECT set_config('enable_seqscan', %s, true), set_config('enable_sort', %s, true)"


class Snapshot:
    def __init__(self, caller: Caller) -> None:
        self._connection = caller.connection
        self.memo: dict[object, Any] = {}

    @cached_property
    def now(self) -> datetime:
        [(now,)] = self.rows("SELECT clock_timestamp()")
        moment: datetime = now
        return moment

    def age(self, moment: datetime) -> float:
        return (self.now - moment).total_seconds()

    def rows(self, sql: str, arguments: Sequence[Any] | Mapping[str, Any] = ()) -> Rows:
        with self._connection.cursor() as cursor:
            cursor.execute(routines.bind(sql), arguments)
            return cursor.fetchall() if cursor.description else []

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
    """
    caller = Caller()
    schema, own = caller.schema(), not caller.in_transaction
    with transaction.atomic(caller.alias):
        snapshot = Snapshot(caller)
        if own:
            snapshot.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        snapshot.rows(
            f"{_PLANNER}, set_config('jit', 'off', true), set_config('search_path', %s, true), "
            "set_config('work_mem', '32MB', true)",
            ["off", "off", schema],
        )
        yield snapshot
        transaction.set_rollback(True, caller.alias)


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
