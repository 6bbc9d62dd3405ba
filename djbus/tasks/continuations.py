"""How `deploy/` learns of the jobs that a running deploy job enqueues."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from djbus.db.caller import Caller
from djbus.store.rows import JobRow
from djbus.tasks.hooks import Hook


class Continuations(Protocol):
    """Follows the jobs with which a deploy job carries on its work."""

    def mark(self, row: JobRow) -> JobRow: ...

    def record(self, caller: Caller, rows: Sequence[JobRow], ids: Sequence[int]) -> None:
        """Call it in the transaction that inserts the rows."""

    def awaiting_hooks(self) -> AbstractContextManager[None]:
        """Enter it in an atomic job's transaction, and leave it after the `on_commit` hooks."""


# It gives None unless the calling code is part of a deploy job.
finder: Hook[Callable[[], Continuations | None]] = Hook()
