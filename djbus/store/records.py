"""One job as it is stored, from whichever table holds it."""

import json
from datetime import datetime
from typing import NamedTuple

from djbus.db import Call, Link


class PastFailure(NamedTuple):
    error_class: str
    traceback: str
    process: str
    spent: bool
    redrives: int
    started_at: float


class Record(NamedTuple):
    id: int
    # A `Job.State`, a `FinishedJob.Outcome`, or "dead".
    state: str
    task: str
    queue: str
    priority: int
    payload: str
    overrides: str | None
    facts: str | None
    redrives: int
    enqueued_at: datetime
    started_at: datetime | None
    last_started_at: datetime | None
    finished_at: datetime | None
    process: str | None
    result: str | None
    failures: list[PastFailure]


def find(link: Link, job_id: int) -> Record | None:
    [rows] = link.run(Call("find_job", [job_id]))
    return Record._make([*rows[0][:-1], read_failures(rows[0][-1])]) if rows else None


def read_failures(text: str | None) -> list[PastFailure]:
    return [PastFailure(*entry) for entry in json.loads(text or "[]")]
