"""Adding a column to the live table while the first release enqueues.

Its routine `djbus_enqueue_v1` builds a whole row, and only then locks the table. A call that waits
for ALTER TABLE at that point fails, because its row is one column short. So for as long as a column
is being added, that routine is made to lock the table first.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db.backends.base.base import BaseDatabaseWrapper

_BEGIN = "\nBEGIN\n"
_LOCK = "    LOCK TABLE djbus_job IN ROW EXCLUSIVE MODE;\n"
_DEFINITION = "SELECT pg_get_functiondef(to_regproc('djbus_enqueue_v1'))"
_TRANSACTIONS = """
    SELECT l.virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.locktype = 'virtualxid' AND a.datname = current_database() AND pid <> pg_backend_pid()
"""
# A transaction that stays open for longer is not waited for: it may be a report that takes hours.
_PATIENCE = 5.0


@contextmanager
def enqueues_lock_first(connection: BaseDatabaseWrapper) -> Iterator[None]:
    with connection.cursor() as cursor:
        cursor.execute(_DEFINITION)
        (found,) = cursor.fetchone()
        if found is None:
            yield
            return
        # An interrupted migration may have left the lock in.
        original = found.replace(_LOCK, "")
        cursor.execute(original.replace(_BEGIN, _BEGIN + _LOCK, 1))
        try:
            _await_open_transactions(connection)
            yield
        finally:
            cursor.execute(original)


def _await_open_transactions(connection: BaseDatabaseWrapper) -> None:
    """One that began before the routine was changed may still be running it as it was."""

    def read() -> set[str]:
        with connection.cursor() as cursor:
            cursor.execute(_TRANSACTIONS)
            return {name for (name,) in cursor.fetchall()}

    older, deadline = read(), time.monotonic() + _PATIENCE
    while older & read() and time.monotonic() < deadline:
        time.sleep(0.02)
