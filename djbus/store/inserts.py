"""New jobs, written on the caller's connection and in the caller's transaction."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.store import hints
from djbus.store.arrays import integers


class Template(NamedTuple):
    """What many new jobs have in common."""

    task: str
    queue: str
    priority: int
    max_attempts: int
    keep: float | None
    overrides: str | None
    run_after: datetime | None
    delay: float | None


class Draft(NamedTuple):
    template: Template
    payload: str
    labels: str | None
    # As a JSON object: "watcher", and "expires_in" or "expires_at".
    extras: str | None = None

    def as_json(self) -> dict[str, object]:
        """For a routine that makes the job itself, through `enqueue_draft`."""
        run_after = self.template.run_after and self.template.run_after.isoformat()
        own = {"payload": self.payload, "labels": self.labels, "extras": self.extras}
        return {**self.template._asdict(), "run_after": run_after, **own}


class Inserted(NamedTuple):
    id: int
    enqueued_at: datetime
    position: int | None


def insert(caller: Caller, draft: Draft) -> Inserted:
    job = [*draft.template, draft.payload, draft.labels, draft.extras]
    if caller.can_call_procedure and (held := hints.throttle.take_turn()) is not None:
        call = Call("enqueue_and_notify_v1", [*job, held.encode() if held else None], True)
        [[row]] = caller.run(call)
        return Inserted(*row[:3])
    [[(job_id, enqueued_at, position, due_in)]] = caller.run(Call("enqueue_v1", job))
    news = hints.Hints()
    news.add(draft.template.queue, position, due_in)
    hints.send_on_commit(caller, news)
    return Inserted(job_id, enqueued_at, position)


def insert_many(caller: Caller, drafts: Sequence[Draft]) -> tuple[list[int], datetime]:
    """The ids, in order, and the time of enqueueing."""
    numbers: dict[Template, int] = {}
    uses = [numbers.setdefault(draft.template, len(numbers)) for draft in drafts]
    templates = [{"number": number, **template._asdict()} for template, number in numbers.items()]
    arguments = [
        json.dumps(templates, ensure_ascii=False, default=datetime.isoformat),
        integers(uses),
        "\n".join([draft.payload for draft in drafts]),
        "\n".join([draft.labels or "" for draft in drafts]),
        "\n".join([draft.extras or "" for draft in drafts]),
    ]
    [rows] = caller.run(Call("enqueue_many_v1", arguments))
    ids: list[int] = []
    news = hints.Hints()
    for number, job_ids, _, position, due_in in rows:
        ids += job_ids
        news.add(templates[number]["queue"], position, due_in)
    hints.send_on_commit(caller, news)
    return sorted(ids), rows[0][2]
