"""Storing events, each with a job for every subscriber that it goes to."""

import json
import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, NamedTuple

from djbus import compat, signals
from djbus.db import Call, Link
from djbus.events import routes
from djbus.events.notes import EncodedEvent
from djbus.events.routes import Route, Table
from djbus.exceptions import PayloadError
from djbus.store.hints import Hints
from djbus.store.processes import Held
from djbus.tasks.enqueueing import labels
from djbus.tasks.reporting import job_log, job_signals, operator_signals, tracing
from djbus.tasks.serialization import errors

Router = Callable[[Table, EncodedEvent], Sequence[Route]]


class Delivery(NamedTuple):
    job: int
    subscriber: str
    queue: str
    position: int | None
    due_in: float | None
    # It was folded into a job that holds its unique key.
    is_duplicate: bool
    # Why it is dead from the start.
    fault: str | None
    # Only for such a one.
    labels: str | None = None


class Stored(NamedTuple):
    note: EncodedEvent
    published_at: datetime
    deliveries: list[Delivery]


def by_topic(table: Table, note: EncodedEvent) -> Sequence[Route]:
    return table.match(note.topic)


def store(
    link: Link, notes: Sequence[EncodedEvent], router: Router = by_topic, outbox: str | None = None
) -> list[Stored]:
    """Leaves out the events whose ids are taken. `outbox` is the alias that they come from."""
    table = routes.current()
    while True:
        records = [_record(note, router(table, note)) for note in notes]
        arguments = [table.roster, json.dumps(records, ensure_ascii=False), outbox]
        [rows] = link.run(Call("publish", arguments))
        if not rows or rows[0][0] is not None:
            break
        table = routes.refresh(link)
    stored: dict[int, Stored] = {}
    for entry, slot, at, made in sorted(rows):
        if entry not in stored:
            stored[entry] = Stored(notes[entry - 1], datetime.fromtimestamp(at, UTC), [])
        if made:
            delivery = Delivery(*made)
            if delivery.fault:
                delivery = delivery._replace(labels=records[entry - 1]["drafts"][slot]["labels"])
            stored[entry].deliveries.append(delivery)
    return list(stored.values())


def _record(note: EncodedEvent, chosen: Sequence[Route]) -> dict[str, Any]:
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
            draft, fault = route.bare(given), errors.describe(error).message
        draft = tracing.stamp(draft, note.trace)
        drafts.append({**draft.as_json(), "delay": note.delay, "fault": fault})
    published_at = note.published_at and note.published_at.isoformat()
    return {**note._asdict(), "labels": None, "published_at": published_at, "drafts": drafts}


def _kept(note: EncodedEvent) -> str | None:
    return json.dumps(note.labels) if note.labels else None


def hints_of(stored: Sequence[Stored]) -> Hints:
    news = Hints()
    for delivery in (delivery for one in stored for delivery in one.deliveries):
        news.add(delivery.queue, delivery.position, delivery.due_in)
    return news


def announce(link: Link, stored: Sequence[Stored]) -> None:
    for note, published_at, deliveries in stored:
        # A replay is an operator's action, whose signals wait for the commit.
        tell = job_signals.send_about if note.replayed_from else job_signals.send_now
        notice = operator_signals.send if note.replayed_from else operator_signals.send_now
        if signals.event_published.receivers:
            event = note._replace(published_at=published_at).event()
            names = [delivery.subscriber for delivery in deliveries]
            tell(f"event {note.id}", signals.event_published, event=event, subscribers=names)
        if job_signals.enqueues_are_heard():
            fresh = (one.job for one in deliveries if not one.is_duplicate)
            notice(link, compat.task_signals.task_enqueued, fresh)
        notice(link, signals.job_deduplicated, (one.job for one in deliveries if one.is_duplicate))
        for delivery in filter(lambda one: one.fault and not one.is_duplicate, deliveries):
            job_signals.at_commit(partial(_log_death, note, delivery))
            operator_signals.died(link, delivery.job, PayloadError(delivery.fault), "unfit_event")


def _log_death(note: EncodedEvent, delivery: Delivery) -> None:
    job, subscriber, queue, *_, fault, tags = delivery
    traced = json.dumps({"trace": note.trace})
    facts = job_log.facts(Held(job, 0, subscriber, 0, 0, facts=traced, queue=queue, labels=tags))
    template = f"Job %s {job_log.literal(subscriber)}, of event %s, is dead: %s"
    error = job_log.JobDied(subscriber, PayloadError.__name__)
    job_log.write(logging.ERROR, template, job, note.id, fault, extra=facts, exc_info=error)
