"""Making the jobs of recurring entries."""

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from time import monotonic
from typing import Any
from zoneinfo import ZoneInfoNotFoundError

from django.db import transaction

from djbus import signals
from djbus.conf.clock import from_microseconds
from djbus.db import Call, Link, Rows
from djbus.db.caller import Caller
from djbus.exceptions import DuplicateJob
from djbus.recurring import catch_up, entries
from djbus.recurring.schedules import Schedule
from djbus.store import hints, inserts
from djbus.store.arrays import texts
from djbus.store.declarations import Declared
from djbus.store.hints import Hints
from djbus.store.rows import JobRow
from djbus.tasks.entries import stored_call
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.reporting import job_signals, operator_signals
from djbus.tasks.serialization import stored

logger = logging.getLogger("djbus")

# Each entry is a subtransaction, and PostgreSQL slows down past 64 of those.
_BATCH = 50
# A batch is also full at this many jobs, so that it ends well within its statement's time limit.
_BATCH_JOBS = 100
_LOOK_EVERY = 1.0
# A scheduler that could not look for this long was down.
_LONGEST_GAP = 5.0
_SKIPS = {"missed": "no scheduler was there in time", "overlap": "an earlier job has not ended"}


class Ticker:
    """The scheduler's duty. In a test nothing was down, so the newest tick is never missed."""

    def __init__(self, declared: Iterable[Declared], *, in_test: bool = False) -> None:
        self._digests = texts(one.digest for one in declared if one.kind == entries.KIND)
        self._in_test = in_test
        self._watching_since = self._looked_at = monotonic()

    def step(self, link: Link) -> float:
        [[(due, wait)]] = link.run(Call("recurring_due", [self._digests, _BATCH]))
        now = monotonic()
        if now - self._looked_at > _LONGEST_GAP:
            self._watching_since = now
        self._looked_at = now
        if not due:
            return _LOOK_EVERY if wait is None else min(max(wait, 0.001), _LOOK_EVERY)
        watched = timedelta(seconds=0 if self._in_test else now - self._watching_since)
        moves, jobs = [], 0
        for row in due:
            moves.append(self._move(watched, *row))
            if (jobs := jobs + len(moves[-1].get("ticks", ()))) >= _BATCH_JOBS:
                break
        [rows] = link.run(Call("recurring_tick", [json.dumps(moves, default=datetime.isoformat)]))
        self._tell(link, rows)
        return 0

    def _move(
        self, watched: timedelta, key: str, text: str, done_to: int, present: int
    ) -> dict[str, Any]:
        cursor, now = from_microseconds(done_to), from_microseconds(present)
        definition = json.loads(text)
        move = {"key": key, "definition": definition, "cursor": cursor}
        policy = (
            "once" if self._in_test and definition["missed"] == "skip" else definition["missed"]
        )
        try:
            plan = catch_up.plan(Schedule.of(definition), policy, cursor, now, watched)
            ticks = [
                {"at": at, "draft": _draft(key, definition, at).as_json()} for at in plan.ticks
            ]
        except Exception as error:
            if self._in_test:
                raise
            return {**move, "error": stored_call.fault_of(error)}
        move["first_missed"], move["last_missed"] = plan.missed or (None, None)
        return {**move, "ticks": ticks, "new_cursor": plan.cursor, "next": plan.next}

    def _tell(self, link: Link, rows: Rows) -> None:
        news = Hints()
        for *_, queue, position, due_in, _, _ in rows:
            news.add(queue, position, due_in)
        hints.send(link, news)
        for key, stamp, job, *_, skip, fault in rows:
            if fault:
                logger.error("Recurring task %s could not be enqueued: %s", key, fault)
            elif skip:
                logger.info("Recurring task %s skips %s, as %s.", key, stamp, _SKIPS[skip])
                facts = {"key": key, "tick": datetime.fromisoformat(stamp), "cause": skip}
                job_signals.send_about(f"recurring task {key}", signals.tick_skipped, **facts)
            else:
                logger.debug("Recurring task %s is job %s, for %s.", key, job, stamp)
                _announce(link, job, key, datetime.fromisoformat(stamp), None)


def aim(link: Link, keys: Iterable[str]) -> None:
    """Set when entries that have just been written are first due, with or without a scheduler."""
    [rows] = link.run(Call("recurring_cursors", [texts(keys)]))
    aims = []
    for key, text, done_to in rows:
        definition, cursor = json.loads(text), from_microseconds(done_to)
        # Then it stays due, and is left to a scheduler.
        with suppress(ZoneInfoNotFoundError):
            first = next(Schedule.of(definition).after(cursor), None)
            aims.append({"key": key, "definition": definition, "cursor": cursor, "next": first})
    if aims:
        link.run(Call("recurring_set_due", [json.dumps(aims, default=datetime.isoformat)]))


def run_now(caller: Caller, key: str, definition: Mapping[str, Any], by: str) -> int:
    """A job beside the schedule, whose cursor stays where it is."""
    draft = _draft(key, definition, None)
    with transaction.atomic(caller.alias):
        job, *_, is_duplicate = inserts.insert(caller, draft)
        if is_duplicate:
            raise DuplicateJob(f"Job {job} holds its unique key.", str(job))
        caller.run(Call("recurring_record", [key, None, job, by]))
    _announce(caller, job, key, None, by)
    return job


def _draft(key: str, definition: Mapping[str, Any], tick: datetime | None) -> JobRow:
    origin = {"recurring": key, "tick": tick}
    return stored.rebuild(StoredCall, definition["call"]).draft(origin, watcher=entries.KIND)


def _announce(link: Link, job: int, key: str, tick: datetime | None, by: str | None) -> None:
    operator_signals.enqueued(link, [job])
    operator_signals.send(link, signals.recurring_task_enqueued, [job], key=key, tick=tick, by=by)
