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
from djbus.events.encoding import EncodedEvent
from djbus.events.routes import Route, Table
from djbus.exceptions import PayloadError
from djbus.store.hints import Hints
from djbus.store.processes import RunningJob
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
    # True if `job` is an earlier job that holds the delivery's unique key.
    is_duplicate: bool
    # Why the event does not fit the subscriber, in which case the job is stored as dead.
    fault: str | None
    # These are set only with a fault, for its log record.
    labels: str | None = None


class Stored(NamedTuple):
    event: EncodedEvent
    published_at: datetime
    deliveries: list[Delivery]


def by_topic(table: Table, encoded: EncodedEvent) -> Sequence[Route]:
    return table.match(encoded.topic)


def store(
    link: Link, events: Sequence[EncodedEvent], router: Router = by_topic, outbox: str | None = None
) -> list[Stored]:
    """Store the events whose ids are not taken. `outbox` is the alias that they come from."""
    table = routes.current()
    while True:
        records = [_record(encoded, router(table, encoded)) for encoded in events]
        arguments = [table.digest, json.dumps(records, ensure_ascii=False), outbox]
        [rows] = link.run(Call("publish", arguments))
        if not rows or rows[0][0] is not None:
            break
        # The registered subscribers have changed since the table was read.
        table = routes.refresh(link)
    stored: dict[int, Stored] = {}
    for entry, slot, at, made in sorted(rows):
        if entry not in stored:
            stored[entry] = Stored(events[entry - 1], datetime.fromtimestamp(at, UTC), [])
        if made:
            delivery = Delivery(*made)
            if delivery.fault:
                delivery = delivery._replace(labels=records[entry - 1]["drafts"][slot]["labels"])
            stored[entry].deliveries.append(delivery)
    return list(stored.values())


def _record(encoded: EncodedEvent, chosen: Sequence[Route]) -> dict[str, Any]:
    event = cache(encoded.decode)
    kept = json.dumps(encoded.labels) if encoded.labels else None
    rows = []
    for route in chosen:
        try:
            row = route.build(event(), encoded.labels) if route.reads_event else route.bare(kept)
            fault = None
        except PayloadError as error:
            given = labels.for_job(route.subscriber, (event(),), {}, encoded.labels, with_own=False)
            row, fault = route.bare(given), errors.describe(error).message
        row = tracing.stamp(row, encoded.trace)
        rows.append({**row.as_json(), "delay": encoded.delay, "fault": fault})
    published_at = encoded.published_at and encoded.published_at.isoformat()
    return {**encoded._asdict(), "labels": None, "published_at": published_at, "drafts": rows}


def hints_of(stored: Sequence[Stored]) -> Hints:
    hints = Hints()
    for delivery in (delivery for one in stored for delivery in one.deliveries):
        hints.add(delivery.queue, delivery.position, delivery.due_in)
    return hints


def announce(link: Link, stored: Sequence[Stored]) -> None:
    for encoded, published_at, deliveries in stored:
        # A replay is an operator's action, whose signals wait for the commit.
        send = job_signals.send_about if encoded.replayed_from else job_signals.send_now
        send_for_jobs = (
            operator_signals.send if encoded.replayed_from else operator_signals.send_now
        )
        if signals.event_published.receivers:
            event = encoded._replace(published_at=published_at).decode()
            names = [delivery.subscriber for delivery in deliveries]
            send(f"event {encoded.id}", signals.event_published, event=event, subscribers=names)
        if job_signals.enqueues_have_receivers():
            fresh = (one.job for one in deliveries if not one.is_duplicate)
            send_for_jobs(link, compat.task_signals.task_enqueued, fresh)
        send_for_jobs(
            link, signals.job_deduplicated, (one.job for one in deliveries if one.is_duplicate)
        )
        for delivery in filter(lambda one: one.fault and not one.is_duplicate, deliveries):
            job_signals.at_commit(partial(_log_death, encoded, delivery))
            operator_signals.died(link, delivery.job, PayloadError(delivery.fault), "unfit_event")


def _log_death(encoded: EncodedEvent, delivery: Delivery) -> None:
    job, subscriber, queue, *_, fault, job_labels = delivery
    traced = json.dumps({"trace": encoded.trace})
    facts = job_log.facts(
        RunningJob(job, 0, subscriber, 0, 0, facts=traced, queue=queue, labels=job_labels)
    )
    template = f"Job %s {job_log.literal(subscriber)}, of event %s, is dead: %s"
    error = job_log.JobDied(subscriber, PayloadError.__name__)
    job_log.write(logging.ERROR, template, job, encoded.id, fault, extra=facts, exc_info=error)
