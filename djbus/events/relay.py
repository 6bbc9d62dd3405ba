"""Moving events from an outbox to djbus's database, in order.

An event is published there before it is deleted here, and its id makes a second publishing a
no-op. So any number of hosts may relay at once, and any of them may crash at any point.
"""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import NAMESPACE_URL, uuid5

from django.db import Error, connections
from django.db.models.functions import Length, Now

from djbus import conf
from djbus.db import Call, Link
from djbus.events import outbox, publishing, routes
from djbus.events.encoding import EncodedEvent
from djbus.events.routes import Route, Table
from djbus.store import hints
from djbus.store.arrays import texts
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization import codec, errors

if TYPE_CHECKING:
    from djbus.models import OutboxEvent

logger = logging.getLogger("djbus")

_BATCH = 500
_CHARACTERS_A_BATCH = 4 * 2**20
REPORT_EVERY = 5.0
_LOOK_FOR_TABLE_EVERY = 2.0
# A slow relay may still hold rows that another has deleted, so their ids must stay taken.
_KEEP_AT_LEAST = 3600.0


class Relay:
    def __init__(self, alias: str) -> None:
        self.alias = alias
        self.fault = ""
        self._report_at = self._look_at = 0.0
        self._batch = _BATCH

    def step(self, link: Link) -> bool:
        """Move some events, and say whether any moved. Errors are recorded for the Outbox page."""
        moved, fault = [], ""
        rows: list[OutboxEvent] = []
        try:
            rows = self._read() if self._has_table() else []
            moved = self._move(link, rows) if rows else []
        except Exception as error:  # noqa: BLE001
            fault = _fault_of(error, rows)
            if fault != self.fault:
                logger.error("The outbox in %s cannot be relayed: %s", self.alias, fault)
            if isinstance(error, Error) and not connections[self.alias].in_atomic_block:
                connections[self.alias].close()
        if fault != self.fault:
            self.fault, self._report_at = fault, 0.0
        if moved or monotonic() >= self._report_at:
            grace = max(_KEEP_AT_LEAST - conf.current().keep_finished, 0.0)
            link.run(Call("record_relay", [self.alias, texts(moved), fault, grace]))
            self._report_at = monotonic() + REPORT_EVERY
        return bool(moved)

    def _has_table(self) -> bool:
        """Look for a missing table only now and then, as that reads the whole catalogue."""
        if monotonic() < self._look_at:
            return False
        if not (found := outbox.exists(self.alias)):
            self._look_at = monotonic() + _LOOK_FOR_TABLE_EVERY
        return found

    def _read(self) -> list["OutboxEvent"]:
        pending = outbox.rows(self.alias)
        ids, room = [], _CHARACTERS_A_BATCH
        sizes = pending.values_list("id", Length("payload") + Length("headers"))
        for number, size in sizes[: self._batch]:
            ids.append(number)
            if (room := room - size) < 0:
                break
        # Measuring a large event reads all of it, so measure few more than will fit.
        self._batch = min(2 * len(ids), _BATCH) if room < 0 else _BATCH
        return list(pending.filter(id__in=ids).annotate(now=Now()))

    def _move(self, link: Link, rows: Sequence[Any]) -> list[str]:
        def router(table: Table, encoded: EncodedEvent) -> Sequence[Route]:
            theirs = (Route.of(*one) for one in declared[encoded.id].items())
            return routes.distinct([*theirs, *table.match(encoded.topic)])

        utc = partial(outbox.instant, self.alias)
        events = [
            EncodedEvent(
                row.event_id,
                row.topic,
                row.payload,
                row.headers,
                row.delay and row.delay - (utc(row.now) - utc(row.published_at)).total_seconds(),
                published_at=utc(row.published_at),
                labels=json.loads(row.labels),
                trace=row.trace,
            )
            for row in rows
        ]
        events = self._with_free_ids(link, events)
        declared: dict[str, dict[str, Any]] = {}
        for encoded, row in zip(events, rows, strict=True):
            declared.setdefault(encoded.id, json.loads(row.subscribers))
        stored = publishing.store(link, events, router, self.alias)
        new_work = publishing.hints_of(stored)
        new_work.free((), followups=any(one.wakeup for one in stored))
        hints.send(link, new_work)
        publishing.announce(link, stored)
        # If a publisher has taken an id just now, the rows stay for the next step.
        publishing.refuse_clashes(link, events, stored)
        outbox.rows(self.alias).filter(id__in=[row.id for row in rows]).delete()
        return [encoded.id for encoded in events]

    def _with_free_ids(self, link: Link, events: Sequence[EncodedEvent]) -> list[EncodedEvent]:
        """Give another id to each event whose own belongs to another topic, and report that.

        Its publisher has committed, so it is too late to refuse it. The new id is the same on
        every try, so a repeat is still a no-op.
        """
        free = list(events)
        for index, clash in publishing.clashes(link, events).items():
            encoded = events[index]
            new_id = str(uuid5(NAMESPACE_URL, json.dumps([encoded.topic, encoded.id])))
            free[index] = encoded._replace(id=new_id)
            logger.error("%s The outbox in %s relays it as %s.", clash, self.alias, new_id)
        return free


def _fault_of(error: Exception, rows: Sequence["OutboxEvent"]) -> str:
    """The error without the secrets of the events in hand. One that cannot be read may be why."""
    parts = []
    for text in (text for row in rows for text in (row.payload, row.headers)):
        with suppress(Exception):
            parts.append(codec.outline(text))
    message = errors.describe(error, job_secrets.of_events(*parts)).message
    return f"{type(error).__name__}: {message}"


class Round(NamedTuple):
    moved: bool
    # By alias, why an outbox could not be emptied.
    faults: dict[str, str]


def move_all(link: Link, aliases: Sequence[str]) -> Round:
    moved, relays = False, [Relay(alias) for alias in aliases]
    for relay in relays:
        while relay.step(link):
            moved = True
    return Round(moved, {relay.alias: relay.fault for relay in relays if relay.fault})
