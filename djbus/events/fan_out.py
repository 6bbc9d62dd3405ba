"""Storing events, each with a job for every subscriber that it goes to."""

import json
import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from djbus import signals
from djbus.db import Call, Link
from djbus.events import routes
from djbus.events.notes import Note
from djbus.events.routes import Route, Table
from djbus.exceptions import PayloadError
from djbus.store.hints import Hints
from djbus.tasks import announcements, failures, labels, notices

logger = logging.getLogger("djbus")

Router = Callable[[Table, Note], Sequence[Route]]


class Delivery(NamedTuple):
    job: int
    subscriber: str
    queue: str
    position: int | None
    due_in: float | None
    # It was folded into a job that holds its unique key.
    is_twin: bool
    # Why it is dead from the start.
    fault: str | None


class Stored(NamedTuple):
    note: Note
    published_at: datetime
    deliveries: list[Delivery]


def by_topic(table: Table, note: Note) -> Sequence[Route]:
    return table.match(note.topic)


def store(
    link: Link, notes: Sequence[Note], router: Router = by_topic, outbox: str | None = None
) -> list[Stored]:
    """Leaves out the events whose ids are taken. `outbox` is the alias that they come from."""
    table = routes.current()
    while True:
        records = [_record(note, router(table, note)) for note in notes]
        arguments = [table.roster, json.dumps(records, ensure_ascii=False), outbox]
        [rows] = link.run(Call("publish_v1", arguments))
        if not rows or rows[0][0] is not None:
            break
        table = routes.refresh(link)
    stored: dict[int, Stored] = {}
    for entry, _slot, at, made in sorted(rows):
        if entry not in stored:
            stored[entry] = Stored(notes[entry - 1], datetime.fromtimestamp(at, UTC), [])
        if made:
            stored[entry].deliveries.append(Delivery(*made))
    return list(stored.values())


def _record(note: Note, chosen: Sequence[Route]) -> dict[str, Any]:
    event = cache(note.event)
    drafts = []
    for route in chosen:
        try:
            draft = (
                route.draft(event(), note.labels) if route.reads_event else route.bare(_kept(note))
            )
            fault = None
        except PayloadError as error:
            given = labels.of_middleware(route.subscriber, (event(),), note.labels)
            draft, fault = route.bare(given), failures.describe(error).message
        drafts.append({**draft.as_json(), "delay": note.delay, "fault": fault})
    published_at = note.published_at and note.published_at.isoformat()
    return {**note._asdict(), "labels": None, "published_at": published_at, "drafts": drafts}


def _kept(note: Note) -> str | None:
    return json.dumps(note.labels) if note.labels else None


def hints_of(stored: Sequence[Stored]) -> Hints:
    news = Hints()
    for delivery in (delivery for one in stored for delivery in one.deliveries):
        news.add(delivery.queue, delivery.position, delivery.due_in)
    return news


def announce(link: Link, stored: Sequence[Stored]) -> None:
    for note, published_at, deliveries in stored:
        if signals.event_published.receivers:
            event = note._replace(published_at=published_at).event()
            names = [delivery.subscriber for delivery in deliveries]
            subject = f"event {note.id}"
            announcements.send_about(
                subject, signals.event_published, event=event, subscribers=names
            )
        notices.enqueued(link, (one.job for one in deliveries if not one.is_twin))
        notices.send(link, signals.job_deduplicated, (one.job for one in deliveries if one.is_twin))
        for delivery in filter(lambda one: one.fault, deliveries):
            logger.error("Job %s, of event %s, is dead: %s", delivery.job, note.id, delivery.fault)
            notices.died(link, delivery.job, PayloadError(delivery.fault))
