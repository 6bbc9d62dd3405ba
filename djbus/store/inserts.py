"""New jobs, written on the caller's connection and in the caller's transaction."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from djbus.conf.clock import from_microseconds
from djbus.db import Call, Rows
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


class JobRow(NamedTuple):
    template: Template
    payload: str
    labels: str | None
    # As a JSON object: "watcher", "expires_in" or "expires_at", "limits", "on_conflict",
    # "on_failure", "batch", "after" and "blocked".
    extras: str | None = None

    @property
    def is_unique(self) -> bool:
        # Within a JSON string, such as the extras of its `on_failure`, the quotes are escaped.
        return self.extras is not None and '"on_conflict":' in self.extras

    def as_json(self) -> dict[str, object]:
        """For a routine that makes the job itself, through `enqueue_draft`."""
        run_after = self.template.run_after and self.template.run_after.isoformat()
        own = {"payload": self.payload, "labels": self.labels, "extras": self.extras}
        return {**self.template._asdict(), "run_after": run_after, **own}


class Inserted(NamedTuple):
    id: int
    enqueued_at: datetime
    position: int | None
    # The call was folded into this job, which holds its unique key.
    is_twin: bool = False


def insert(caller: Caller, draft: JobRow) -> Inserted:
    if not draft.is_unique and caller.can_call_procedure:
        return _insert_and_notify(caller, draft)
    [rows] = caller.run(Call("enqueue_v1", [*draft.template, *draft[1:]]))
    return _tell(caller, [draft], rows)[0]


def _insert_and_notify(caller: Caller, draft: JobRow) -> Inserted:
    template, rest = draft.template, None
    if (seldom := (*template[4:], draft.labels, draft.extras)).count(None) < len(seldom):
        rest = json.dumps(seldom, ensure_ascii=False, default=datetime.isoformat)
    held = hints.throttle.take_turn(ahead=hints.AHEAD)
    notice = held.encode() if held else None if held is None else ""
    arguments = [*template[:4], draft.payload, rest, notice, None, None, None, None]
    job, micros, place, due_in = caller.call_procedure("enqueue_and_notify_v1", arguments)
    position = None if place is None else int(place)
    if held is None:
        news = hints.Hints()
        news.add(template.queue, position, None if due_in is None else float(due_in))
        hints.send_committed(caller, news)
    return Inserted(int(job), from_microseconds(int(micros)), position)


def insert_each(caller: Caller, drafts: Sequence[JobRow]) -> list[Inserted]:
    """Slower than `insert_many`, but any of them may have a unique key."""
    packed = json.dumps([draft.as_json() for draft in drafts], ensure_ascii=False)
    [rows] = caller.run(Call("enqueue_each_v1", [packed]))
    return _tell(caller, drafts, [row[1:] for row in sorted(rows)])


def _tell(caller: Caller, drafts: Sequence[JobRow], rows: Rows) -> list[Inserted]:
    """A twin was locked meanwhile, so workers may have passed over it and need the hint too."""
    news = hints.Hints()
    for draft, (_, _, position, due_in, twin) in zip(drafts, rows, strict=True):
        news.add(twin or draft.template.queue, position, due_in)
    if news:
        hints.send_on_commit(caller, news)
    return [Inserted(job, at, position, twin is not None) for job, at, position, _, twin in rows]


def insert_many(
    caller: Caller, drafts: Sequence[JobRow], batch: int | None = None
) -> tuple[list[int], datetime]:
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
        batch,
    ]
    [rows] = caller.run(Call("enqueue_many_v1", arguments))
    ids: list[int] = []
    news = hints.Hints()
    for number, job_ids, _, position, due_in in rows:
        ids += job_ids
        news.add(templates[number]["queue"], position, due_in)
    hints.send_on_commit(caller, news)
    return sorted(ids), rows[0][2]
