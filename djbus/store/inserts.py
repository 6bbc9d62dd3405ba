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
from djbus.store.rows import JobRow, Template


class Inserted(NamedTuple):
    id: int
    enqueued_at: datetime
    position: int | None
    # No job was made, and this is the one that holds the call's unique key.
    is_duplicate: bool = False


def insert(caller: Caller, row: JobRow) -> Inserted:
    if not row.is_unique and caller.can_call_procedure:
        return _insert_and_notify(caller, row)
    template, *own = row.dump()
    [made] = caller.run(Call("enqueue", [*template, *own]))
    return _notify_on_commit(caller, [row], made)[0]


def _insert_and_notify(caller: Caller, row: JobRow) -> Inserted:
    template, payload, labels, extras = row.dump()
    rest = None
    if (seldom := (*template[4:], labels, extras)).count(None) < len(seldom):
        rest = json.dumps(seldom, ensure_ascii=False, default=datetime.isoformat)
    held = hints.throttle.take_turn(ahead=hints.AHEAD)
    notice = held.encode() if held else None if held is None else ""
    arguments = [*template[:4], payload, rest, notice, None, None, None, None]
    job, micros, place, due_in = caller.call_procedure("enqueue_and_notify", arguments)
    position = None if place is None else int(place)
    if held is None:
        news = hints.Hints()
        news.add(template.queue, position, None if due_in is None else float(due_in))
        hints.send_committed(caller, news)
    return Inserted(int(job), from_microseconds(int(micros)), position)


def insert_each(caller: Caller, rows: Sequence[JobRow]) -> list[Inserted]:
    """Slower than `insert_many`, but any of the jobs may have a unique key."""
    packed = json.dumps([row.as_json() for row in rows], ensure_ascii=False)
    [made] = caller.run(Call("enqueue_each", [packed]))
    return _notify_on_commit(caller, rows, [one[1:] for one in sorted(made)])


def _notify_on_commit(caller: Caller, rows: Sequence[JobRow], made: Rows) -> list[Inserted]:
    """The holder of a unique key gets a hint too, as workers skip it while the caller locks it."""
    news, inserted = hints.Hints(), []
    for row, (job, enqueued_at, position, due_in, holder_queue) in zip(rows, made, strict=True):
        news.add(holder_queue or row.template.queue, position, due_in)
        inserted.append(Inserted(job, enqueued_at, position, holder_queue is not None))
    if news:
        hints.send_on_commit(caller, news)
    return inserted


def insert_many(
    caller: Caller, rows: Sequence[JobRow], batch: int | None = None
) -> tuple[list[int], datetime]:
    """Gives the ids, in order, and the time of enqueueing."""
    shared, payloads, labels, extras = zip(*map(JobRow.dump, rows), strict=True)
    numbers: dict[Template, int] = {}
    uses = [numbers.setdefault(template, len(numbers)) for template in shared]
    templates = [{"number": number, **template._asdict()} for template, number in numbers.items()]
    arguments = [
        json.dumps(templates, ensure_ascii=False, default=datetime.isoformat),
        integers(uses),
        "\n".join(payloads),
        "\n".join([text or "" for text in labels]),
        "\n".join([text or "" for text in extras]),
        batch,
    ]
    [made] = caller.run(Call("enqueue_many", arguments))
    ids: list[int] = []
    news = hints.Hints()
    for number, job_ids, _, position, due_in in made:
        ids += job_ids
        news.add(templates[number]["queue"], position, due_in)
    hints.send_on_commit(caller, news)
    return sorted(ids), made[0][2]
