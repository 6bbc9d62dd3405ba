"""The result of an examination, and the snapshot that it reads from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import Phrase

Level = Literal["ok", "note", "warning", "problem"]
LOCK_PATIENCE = 3
_PATIENCE = 60


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str
    phrase: Phrase
    # What to do about it. Every warning and problem has a remedy.
    remedy: Phrase | None = None


@contextmanager
def snapshot_with_timeouts() -> Iterator[Snapshot]:
    """Open a snapshot with timeouts, since a locked table may be the very fault to report."""
    with reading() as snapshot:
        snapshot.rows(
            "SELECT set_config('lock_timeout', %s, true), "
            "set_config('statement_timeout', %s, true)",
            [f"{LOCK_PATIENCE}s", f"{_PATIENCE}s"],
        )
        yield snapshot
