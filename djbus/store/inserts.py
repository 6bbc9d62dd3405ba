"""New jobs, written on the caller's connection and in the caller's transaction."""

import json
from collections.abc import Callable, Sequence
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
    # True if no job was made, and this is the job that holds the call's unique key.
    is_duplicate: bool = False


def insert(caller: Caller, row: JobRow) -> Inserted:
    if not row.is_unique and caller.can_call_procedure:
        return _insert_and_notify(caller, row)
    template, *own = row.dump()
    [results] = caller.run(Call("enqueue", [*template, *own]))
    return _notify_on_commit(caller, [row], results)[0]


def _insert_and_notify(caller: Caller, row: JobRow) -> Inserted:
    template, payload, labels, extras = row.dump()
    rest = None
    if (options := (*template[4:], labels, extras)).count(None) < len(options):
        rest = json.dumps(options, ensure_ascii=False, default=datetime.isoformat)
    held = hints.throttle.take_turn(ahead=hints.AHEAD)
    # None tells the procedure not to notify, and an empty text that nothing was held back.
    held_payload = held.encode() if held else None if held is None else ""
    arguments = [*template[:4], payload, rest, held_payload, None, None, None, None]
    job, microseconds, place, due_in = caller.call_procedure("enqueue_and_notify", arguments)
    position = None if place is None else int(place)
    if held is None:
        new_work = hints.Hints()
        new_work.add(template.queue, position, None if due_in is None else float(due_in))
        hints.send_committed(caller, new_work)
    return Inserted(int(job), from_microseconds(int(microseconds)), position)


def insert_each(caller: Caller, rows: Sequence[JobRow]) -> list[Inserted]:
    """Slower than `insert_many`, but any of the jobs may have a unique key."""
    packed = json.dumps([row.as_json() for row in rows], ensure_ascii=False)
    [results] = caller.run(Call("enqueue_each", [packed]))
    return _notify_on_commit(caller, rows, [result[1:] for result in sorted(results)])


def _notify_on_commit(caller: Caller, rows: Sequence[JobRow], results: Rows) -> list[Inserted]:
    """A duplicate gets a hint too, because workers skip its holder while the caller locks that."""
    new_work, inserted = hints.Hints(), []
    for row, (job, enqueued_at, position, due_in, holder_queue) in zip(rows, results, strict=True):
        new_work.add(holder_queue or row.template.queue, position, due_in)
        inserted.append(Inserted(job, enqueued_at, position, holder_queue is not None))
    if new_work:
        hints.send_on_commit(caller, new_work)
    return inserted


def insert_many(
    caller: Caller, rows: Sequence[JobRow], batch: int | None = None, *, ahead: bool = False
) -> Callable[[], tuple[list[int], datetime]]:
    """Insert jobs that have no unique key. Gives a function for their ids, in order, and the time.

    With `ahead`, the server works on until that function is called.
    """
    shared, payloads, labels, extras = zip(*map(JobRow.dump, rows), strict=True)
    numbers: dict[Template, int] = {shared[0]: 0}
    if shared.count(shared[0]) == len(shared):
        uses = "{" + "0," * (len(shared) - 1) + "0}"
    else:
        uses = integers([numbers.setdefault(template, len(numbers)) for template in shared])
    templates = [{"number": number, **template._asdict()} for template, number in numbers.items()]
    distinct = {text: number for number, text in enumerate(dict.fromkeys(extras), 1)}
    arguments = [
        json.dumps(templates, ensure_ascii=False, default=datetime.isoformat),
        uses,
        "\n".join(payloads),
        "\n".join([text or "" for text in labels]),
        "\n".join([text or "" for text in distinct]),
        integers([distinct[text] for text in extras] if any(distinct) else []),
        batch,
    ]
    call = Call("enqueue_many", arguments)
    answer = caller.send_ahead(call) if ahead else caller.run(call)[0].copy

    def inserted() -> tuple[list[int], datetime]:
        ids: list[int] = []
        new_work, results = hints.Hints(), answer()
        for number, job_ids, _, position, due_in in results:
            ids += job_ids
            new_work.add(templates[number]["queue"], position, due_in, len(job_ids))
        hints.send_on_commit(caller, new_work)
        return sorted(ids), results[0][2]

    return inserted
