"""Moving events from an outbox to djbus's database, in order.

An event is published there before it is deleted here, and its id makes a second publishing a
no-op. So any number of hosts may relay at once, and any of them may crash at any point.
"""

import json
import logging
from collections.abc import Sequence
from time import monotonic

from django.db import Error, connections
from django.db.models.functions import Length, Now

from djbus.conf.clock import utc
from djbus.db import Call, Link
from djbus.events import fan_out, outbox
from djbus.events.notes import Note
from djbus.events.routes import Route, Table
from djbus.store import hints
from djbus.store.arrays import texts
from djbus.tasks import calls

logger = logging.getLogger("djbus")

_BATCH = 500
_CHARACTERS_A_BATCH = 4 * 2**20
REPORT_EVERY = 5.0


class Relay:
    def __init__(self, alias: str) -> None:
        self.alias = alias
        self._fault = ""
        self._report_at = 0.0

    def step(self, link: Link) -> bool:
        """True if it moved any. What goes wrong is put on record, for the Outbox page."""
        moved, fault = [], ""
        try:
            moved = self._move(link) if outbox.exists(self.alias) else []
        except Exception as error:  # noqa: BLE001
            fault = calls.fault_of(error)
            if fault != self._fault:
                logger.error("The outbox in %s cannot be relayed: %s", self.alias, fault)
            if isinstance(error, Error) and not connections[self.alias].in_atomic_block:
                connections[self.alias].close()
        if moved or fault != self._fault or monotonic() >= self._report_at:
            link.run(Call("relayed_v1", [self.alias, texts(moved), fault]))
            self._fault, self._report_at = fault, monotonic() + REPORT_EVERY
        return bool(moved)

    def _move(self, link: Link) -> list[str]:
        pending = outbox.rows(self.alias)
        ids, room = [], _CHARACTERS_A_BATCH
        for number, size in pending.values_list("id", Length("payload"))[:_BATCH]:
            ids.append(number)
            if (room := room - size) < 0:
                break
        rows = list(pending.filter(id__in=ids).annotate(now=Now()))
        if not rows:
            return []
        declared = {row.event_id: json.loads(row.subscribers) for row in reversed(rows)}

        def router(table: Table, note: Note) -> Sequence[Route]:
            found = {route.name: route for route in table.match(note.topic)}
            theirs = declared[note.id].items()
            return [*found.values(), *(Route.of(*one) for one in theirs if one[0] not in found)]

        notes = [
            Note(
                row.event_id,
                row.topic,
                row.payload,
                row.headers,
                row.delay and row.delay - (row.now - row.published_at).total_seconds(),
                published_at=utc(row.published_at),
                labels=json.loads(row.labels),
            )
            for row in rows
        ]
        stored = fan_out.store(link, notes, router, self.alias)
        hints.send(link, fan_out.hints_of(stored))
        pending.filter(id__in=[row.id for row in rows]).delete()
        fan_out.announce(link, stored)
        return [note.id for note in notes]


def move_all(link: Link, aliases: Sequence[str]) -> None:
    for relay in map(Relay, aliases):
        while relay.step(link):
            continue
