"""The state of the jobs and batches that browsers watch. Workers do nothing for it."""

import json
from collections.abc import Iterable

from djbus.db import Call, Link
from djbus.store.arrays import integers
from djbus.streams import frames, names

_LIVE = ("ready", "scheduled", "retrying", "blocked", "running")


def read(link: Link, streams: Iterable[str]) -> dict[str, str]:
    """Read the state, as JSON, of each of these streams that is about a job or a batch."""
    subjects = {
        name: (kind, number)
        for name in streams
        for kind in ("job", "batch")
        if (number := names.id_in(name, kind)) is not None
    }
    jobs, batches = (
        list({number for kind, number in subjects.values() if kind == wanted})
        for wanted in ("job", "batch")
    )
    found = {("batch", number): _state("gone") for number in batches}
    if jobs:
        for number, state, report in link.run(Call("stream_states", [integers(jobs)]))[0]:
            found["job", number] = _state(state or "gone", *json.loads(report or "[]"))
    if batches:
        [rows] = link.run(Call("batch_counts", [integers(batches)]))
        for number, _, total, succeeded, dead, dropped, cancelled_by in rows:
            failed = dead + dropped
            if succeeded + failed < total:
                state = "running"
            elif cancelled_by is not None:
                state = "cancelled"
            else:
                state = "failed" if failed else "succeeded"
            found["batch", number] = _state(state, succeeded + failed, total, "", failed)
    return {name: found[subject] for name, subject in subjects.items()}


def _state(
    state: str,
    done: float | None = None,
    total: float | None = None,
    note: str = "",
    failed: int = 0,
) -> str:
    facts = {"done": done, "total": total, "note": note, "failed": failed}
    return frames.without_markup(json.dumps({"state": state, "ended": state not in _LIVE, **facts}))
