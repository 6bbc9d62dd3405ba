"""The state of the jobs and batches that browsers watch. Workers do nothing for it."""

import json
from collections.abc import Collection

from djbus.db import Call, Link
from djbus.store.arrays import integers
from djbus.streams import frames, names
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.secret_values import Scrubber

_LIVE = ("ready", "scheduled", "retrying", "blocked", "running")


def read(link: Link, streams: Collection[str]) -> dict[str, str]:
    """Read the state, as JSON, of each of these streams that is about a job or a batch."""
    jobs = {name: job for name in streams if (job := names.id_in(name, "job")) is not None}
    batches = {name: one for name in streams if (one := names.id_in(name, "batch")) is not None}
    of_job, of_batch = {}, dict.fromkeys(batches.values(), _state("gone"))
    if jobs:
        [rows] = link.run(Call("stream_states", [integers(set(jobs.values()))]))
        for number, state, report, task, payload, declared in rows:
            progress = json.loads(report or "[]")
            if task:
                secret = SecretArguments.find(task, json.loads(declared or "null"))
                progress[2] = Scrubber(secret, payload)(progress[2])
            of_job[number] = _state(state or "gone", *progress)
    if batches:
        [rows] = link.run(Call("batch_counts", [integers(of_batch)]))
        for number, _, total, succeeded, dead, dropped, cancelled_by in rows:
            failed = dead + dropped
            if succeeded + failed < total:
                state = "running"
            elif cancelled_by is not None:
                state = "cancelled"
            else:
                state = "failed" if failed else "succeeded"
            of_batch[number] = _state(state, succeeded + failed, total, "", failed)
    found = {name: of_job[number] for name, number in jobs.items()}
    return found | {name: of_batch[number] for name, number in batches.items()}


def _state(
    state: str,
    done: float | None = None,
    total: float | None = None,
    note: str = "",
    failed: int = 0,
) -> str:
    facts = {"done": done, "total": total, "note": note, "failed": failed}
    return frames.without_markup(json.dumps({"state": state, "ended": state not in _LIVE, **facts}))
