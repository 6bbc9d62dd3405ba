"""What an operator can do to jobs, in the operator's own transaction.

Each gives the ids that it applied to, and leaves jobs in other states alone.
"""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from djbus.db import Call, Rows
from djbus.db.caller import Caller
from djbus.store import hints
from djbus.store.arrays import integers
from djbus.store.rows import JobRow


class KeyHolder(NamedTuple):
    """The job that holds the unique key of a dead one."""

    id: int
    key: str


class Dropped(NamedTuple):
    ended: list[int]
    were_dead: set[int]
    # Running jobs, which are only asked to stop.
    asked: list[int]
    has_followups: bool


def redrive(
    caller: Caller,
    ids: Iterable[int],
    queue: str | None = None,
    edit: Mapping[str, object] | None = None,
    holders: dict[int, KeyHolder] | None = None,
) -> list[int]:
    """A job stays dead if another holds its unique key. That holder is added to `holders`."""
    [rows] = caller.run(Call("redrive", [_sorted(ids), queue, edit and json.dumps(edit)]))
    if holders is not None:
        holders.update(
            (job, KeyHolder(holder, key)) for job, _, _, holder, _, key in rows if holder
        )
    _hint(caller, rows, [row[4] for row in rows if row[4]])
    return sorted(job for job, _, _, holder, *_ in rows if holder is None)


def replace(caller: Caller, job: int, row: JobRow, holders: dict[int, int]) -> bool:
    """Replace a waiting or dead job's task, payload and options, and make it ready.

    If another job holds the new unique key, this gives False and adds that job to `holders`.
    """
    [rows] = caller.run(Call("replace_job", [job, json.dumps(row.as_json(), ensure_ascii=False)]))
    for _, _, _, holder, freed in rows:
        holders.update({} if holder is None else {job: holder})
        _hint(caller, rows, freed)
    return bool(rows) and job not in holders


def release(caller: Caller, key: str, job: int) -> bool:
    """Take a key from the job that holds it. False if that job does not hold it."""
    [[(held,)]] = caller.run(Call("release_key", [key, job]))
    _hint(caller, [], [key] if held else [])
    return bool(held)


def run_now(caller: Caller, ids: Iterable[int]) -> list[int]:
    [rows] = caller.run(Call("run_now", [_sorted(ids)]))
    _hint(caller, rows)
    return sorted(row[0] for row in rows)


def copy(caller: Caller, ids: Iterable[int]) -> list[int]:
    """Enqueue finished jobs again. Gives the ids of the new jobs."""
    [rows] = caller.run(Call("copy_jobs", [_sorted(ids)]))
    ready = [row for row in rows if row[2] is not None]
    _hint(caller, ready, followups=len(ready) < len(rows))
    return sorted(row[0] for row in rows)


def drop(
    caller: Caller,
    ids: Iterable[int],
    outcome: str,
    by: str | None,
    *,
    dead: bool,
    waiting: bool,
    running: bool = False,
) -> Dropped:
    """Cancel or discard those of these jobs that are in the chosen states."""
    [[(ended, were_dead, freed, has_followups, asked)]] = caller.run(
        Call("drop_jobs", [outcome, _sorted(ids), dead, waiting, running, by])
    )
    _hint(caller, [], freed, followups=has_followups)
    return Dropped(ended, set(were_dead or ()), asked or [], has_followups)


def _sorted(ids: Iterable[int]) -> str:
    return integers(sorted(set(ids)))


def _hint(
    caller: Caller, ready: Rows, freed: Iterable[str] | None = None, *, followups: bool = False
) -> None:
    new_work = hints.Hints()
    new_work.free(freed, followups=followups)
    for _, queue, position, *_ in ready:
        new_work.add(queue, position)
    if new_work:
        hints.send_on_commit(caller, new_work)
