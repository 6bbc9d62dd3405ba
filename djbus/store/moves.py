"""What an operator can do to jobs, in the operator's own transaction.

Each gives the ids that it applied to, and leaves jobs in other states alone.
"""

from collections.abc import Iterable

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.store import hints
from djbus.store.arrays import integers


def redrive(
    caller: Caller, ids: Iterable[int], queue: str | None = None, payload: str | None = None
) -> list[int]:
    return _make_ready(caller, Call("redrive_v1", [_sorted(ids), queue, payload]))


def run_now(caller: Caller, ids: Iterable[int]) -> list[int]:
    return _make_ready(caller, Call("run_now_v1", [_sorted(ids)]))


def copy(caller: Caller, ids: Iterable[int]) -> list[int]:
    """Gives the ids of the new jobs."""
    return _make_ready(caller, Call("copy_v1", [_sorted(ids)]))


def drop(
    caller: Caller, ids: Iterable[int], outcome: str, by: str | None, *, dead: bool, waiting: bool
) -> dict[int, bool]:
    """With each id, whether its job had been dead."""
    [rows] = caller.run(Call("drop_v1", [outcome, _sorted(ids), dead, waiting, by]))
    return dict(rows)


def _sorted(ids: Iterable[int]) -> str:
    return integers(sorted(set(ids)))


def _make_ready(caller: Caller, call: Call) -> list[int]:
    [rows] = caller.run(call)
    news = hints.Hints()
    for _, queue, position in rows:
        news.add(queue, position)
    if news:
        hints.send_on_commit(caller, news)
    return [row[0] for row in rows]
