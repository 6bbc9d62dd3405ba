"""What an operator can do to jobs, in the operator's own transaction."""

from collections.abc import Iterable

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.store import hints
from djbus.store.arrays import integers


def redrive(caller: Caller, ids: Iterable[int], queue: str | None = None) -> list[int]:
    """The ids that were dead and are now ready."""
    [rows] = caller.run(Call("redrive_v1", [integers(sorted(set(ids))), queue]))
    news = hints.Hints()
    for _, name, position in rows:
        news.add(name, position)
    if news:
        hints.send_on_commit(caller, news)
    return [row[0] for row in rows]


def discard(caller: Caller, ids: Iterable[int]) -> dict[int, bool]:
    """The ids that were discarded, each with whether it had been dead."""
    [rows] = caller.run(Call("discard_v1", [integers(sorted(set(ids)))]))
    return dict(rows)
