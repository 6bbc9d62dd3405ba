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
from djbus.recurring import entries, schedules
from djbus.recurring.schedules import Plan, Schedule
from djbus.store import hints, inserts
from djbus.store.arrays import texts
from djbus.store.fleet.declarations import Declared
from djbus.store.hints import Hints
from djbus.store.rows import JobRow
from djbus.tasks.entries import stored_call
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.reporting import job_signals, operator_signals
from djbus.tasks.serialization import codec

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
    """Enqueues the jobs of the ticks that are due. `step` gives the seconds until the next."""

    def __init__(self, declared: Iterable[Declared]) -> None:
        self._digests = texts(one.digest for one in declared if one.kind == entries.KIND)
        self._watching_since = self._looked_at = monotonic()

    def step(self, link: Link) -> float:
        [[(due, wait)]] = link.run(Call("recurring_due", [self._digests, _BATCH]))
        now = monotonic()
        if now - self._looked_at > _LONGEST_GAP:
            self._watching_since = now
        self._looked_at = now
        if not due:
            return _LOOK_EVERY if wait is None else min(max(wait, 0.001), _LOOK_EVERY)
        moves, jobs = [], 0
        for row in due:
            moves.append(self._move(*row))
            if (jobs := jobs + len(moves[-1].get("ticks", ()))) >= _BATCH_JOBS:
                break
        [rows] = link.run(Call("recurring_tick", [json.dumps(moves, default=datetime.isoformat)]))
        self._report(link, rows)
        return 0

    def plan(self, schedule: Schedule, policy: str, cursor: datetime, now: datetime) -> Plan:
        watched = timedelta(seconds=self._looked_at - self._watching_since)
        return schedules.plan(schedule, policy, cursor, now, watched)

    def fault_of(self, error: Exception) -> str:
        return stored_call.fault_of(error)

    def _move(self, key: str, text: str, done_to: int, present: int) -> dict[str, Any]:
        """Describe, for `recurring_tick`, an entry's new jobs and where its cursor moves to."""
        cursor, now = from_microseconds(done_to), from_microseconds(present)
        definition = json.loads(text)
        move = {"key": key, "definition": definition, "cursor": cursor}
        try:
            plan = self.plan(Schedule.of(definition), definition["missed"], cursor, now)
            ticks = [{"at": at, "draft": _row(key, definition, at).as_json()} for at in plan.ticks]
        except Exception as error:  # noqa: BLE001
            fault = stored_call.without_secrets(self.fault_of(error), definition["call"])
            return {**move, "error": fault}
        move["first_missed"], move["last_missed"] = plan.missed or (None, None)
        return {**move, "ticks": ticks, "new_cursor": plan.cursor, "next": plan.next}

    def _report(self, link: Link, rows: Rows) -> None:
        wakeups = Hints()
        for *_, queue, position, due_in, _, _ in rows:
            wakeups.add(queue, position, due_in)
        hints.send(link, wakeups)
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
        # If this host lacks the zone, the entry stays due and is left to a scheduler.
        with suppress(ZoneInfoNotFoundError):
            first = next(Schedule.of(definition).after(cursor), None)
            aims.append({"key": key, "definition": definition, "cursor": cursor, "next": first})
    if aims:
        link.run(Call("recurring_set_due", [json.dumps(aims, default=datetime.isoformat)]))


def run_now(caller: Caller, key: str, definition: Mapping[str, Any], by: str) -> int:
    """Enqueue an extra job for an entry, without moving its cursor."""
    row = _row(key, definition, None)
    with transaction.atomic(caller.alias):
        job, *_, is_duplicate = inserts.insert(caller, row)
        if is_duplicate:
            raise DuplicateJob(f"Job {job} holds its unique key.", str(job))
        caller.run(Call("recurring_record", [key, None, job, by]))
    _announce(caller, job, key, None, by)
    return job


def _row(key: str, definition: Mapping[str, Any], tick: datetime | None) -> JobRow:
    origin = {"recurring": key, "tick": tick}
    return codec.rebuild(StoredCall, definition["call"]).build(origin, watcher=entries.KIND)


def _announce(link: Link, job: int, key: str, tick: datetime | None, by: str | None) -> None:
    operator_signals.enqueued(link, [job])
    operator_signals.send(link, signals.recurring_task_enqueued, [job], key=key, tick=tick, by=by)
