"""Publishing events: each is stored with a job for every subscriber that it goes to."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import transaction

from djbus import compat, conf, signals
from djbus.db import Call, Link
from djbus.db.caller import Caller
from djbus.events import encoding, outbox, receivers, routes
from djbus.events.encoding import EncodedEvent
from djbus.events.routes import Route, Table
from djbus.exceptions import InvalidOption, PayloadError
from djbus.store import hints
from djbus.store.arrays import texts
from djbus.store.fleet.processes import RunningJob
from djbus.store.hints import Hints
from djbus.tasks import middleware
from djbus.tasks.enqueueing import labels, single
from djbus.tasks.options import Duration
from djbus.tasks.reporting import job_log, job_signals, operator_signals, tracing
from djbus.tasks.serialization import errors

# A topic and a payload, or the arguments of `publish` by name.
Item: TypeAlias = tuple[str, object] | Mapping[str, Any]
Router = Callable[[Table, EncodedEvent], Sequence[Route]]

_EVENTS_A_STATEMENT = 1000
_CHARACTERS_A_STATEMENT = 4 * 2**20
_FIELDS = ("topic", "payload", "headers", "delay", "event_id")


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
    # The `Wakeup` of its statement, if a job waits on a topic of that.
    wakeup: int | None = None


def publish(
    topic: str,
    payload: object = None,
    headers: Mapping[str, object] | None = None,
    delay: Duration | None = None,
    event_id: str | int | UUID | None = None,
    *,
    using: str | None = None,
) -> str:
    """Announce a fact, and give the event's id: `djbus.publish("orders.eu.paid", {"id": 7})`.

    `using` names the database whose transaction it is part of, if that is not djbus's own.
    """
    encoded = encoding.encode(topic, payload, headers, delay, event_id)
    alias = _alias(using)
    with tracing.sending("publish", encoded.topic) as span:
        _send([encoded], alias, span.trace)
        span.sent(1, encoded.id)
    return encoded.id


async def apublish(
    topic: str,
    payload: object = None,
    headers: Mapping[str, object] | None = None,
    delay: Duration | None = None,
    event_id: str | int | UUID | None = None,
    *,
    using: str | None = None,
) -> str:
    return await sync_to_async(publish)(topic, payload, headers, delay, event_id, using=using)


def publish_many(events: Iterable[Item], *, using: str | None = None) -> list[str]:
    """Publish all of the events or none, and give their ids in order.

    djbus.publish_many(("orders.eu.paid", {"id": n}) for n in order_ids)
    """
    alias, ids = _alias(using), []
    with tracing.sending("publish") as span:
        with transaction.atomic(alias):
            for chunk in _chunks(events):
                _send(chunk, alias, span.trace)
                ids += [encoded.id for encoded in chunk]
        span.sent(len(ids), None)
    return ids


async def apublish_many(events: Iterable[Item], *, using: str | None = None) -> list[str]:
    return await sync_to_async(publish_many)(events, using=using)


def _alias(using: str | None) -> str:
    settings = conf.current()
    if using is None or using == settings.database:
        return settings.database
    if using not in settings.outboxes:
        raise InvalidOption(
            f"Nothing would relay an event from the database {using!r}. "
            'Add that alias to DJBUS["OUTBOX"].'
        )
    return using


def _chunks(events: Iterable[Item]) -> Iterator[list[EncodedEvent]]:
    chunk, size = [], 0
    for index, item in enumerate(events):
        if isinstance(item, tuple | list) and 1 <= len(item) <= len(_FIELDS):
            item = dict(zip(_FIELDS, item, strict=False))
        if not (isinstance(item, Mapping) and "topic" in item and set(item) <= set(_FIELDS)):
            raise InvalidOption(
                f"Item {index} of publish_many() must be a (topic, payload) pair, or a dict of "
                f"{', '.join(_FIELDS)}."
            )
        try:
            chunk.append(encoded := encoding.encode(**item))
        except (InvalidOption, PayloadError) as error:
            raise type(error)(f"Item {index}: {error}") from None
        size += len(encoded.payload) + len(encoded.headers)
        if len(chunk) >= _EVENTS_A_STATEMENT or size >= _CHARACTERS_A_STATEMENT:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _send(chunk: Sequence[EncodedEvent], alias: str, trace: str | None) -> None:
    if trace:
        chunk = [encoded._replace(trace=trace) for encoded in chunk]
    if alias == conf.current().database or single.inline_runner.current:
        send(chunk)
    else:
        outbox.add(alias, chunk)


def _by_topic(table: Table, encoded: EncodedEvent) -> Sequence[Route]:
    return table.match(encoded.topic)


def send(chunk: Sequence[EncodedEvent], router: Router = _by_topic) -> list[Stored]:
    if run_inline := single.inline_runner.current:
        chunk = [encoded._replace(delay=None) for encoded in chunk]
    caller = Caller()
    stored = store(caller, chunk, router)
    refuse_clashes(caller, chunk, stored)
    if wakeups := hints_of(stored):
        hints.send_on_commit(caller, wakeups)
    announce(caller, stored)
    if run_inline:
        for delivery in (delivery for one in stored for delivery in one.deliveries):
            if delivery.position is not None and not delivery.is_duplicate:
                run_inline(delivery.queue, delivery.position)
    if stored and stored[0].wakeup is not None:
        receivers.wake_after_commit(caller, stored[0].wakeup)
    return stored


def store(
    link: Link, events: Sequence[EncodedEvent], router: Router, outbox: str | None = None
) -> list[Stored]:
    """Store the events whose ids are not taken. `outbox` is the alias that they come from."""
    table = routes.current()
    while True:
        records = [_record(encoded, router(table, encoded)) for encoded in events]
        rows = _call_publish(link, [table.digest, json.dumps(records, ensure_ascii=False), outbox])
        if not rows or rows[0][0] is not None:
            break
        # The registered subscribers have changed since the table was read.
        table = routes.refresh(link)
    stored: dict[int, Stored] = {}
    wakeup = rows.pop()[1] if rows and rows[-1][0] == 0 else None
    for entry, slot, at, made in sorted(rows):
        if entry not in stored:
            stored[entry] = Stored(events[entry - 1], datetime.fromtimestamp(at, UTC), [], wakeup)
        if made:
            delivery = Delivery(*made)
            if delivery.fault:
                delivery = delivery._replace(labels=records[entry - 1]["drafts"][slot]["labels"])
            stored[entry].deliveries.append(delivery)
    return list(stored.values())


def _call_publish(link: Link, arguments: Sequence[str | None]) -> list[Any]:
    """A call without a cursor is cheaper, but would not begin the caller's transaction."""
    if isinstance(link, Caller) and link.can_call_procedure:
        return list(json.loads(link.call_function("publish_as_text", arguments) or "[]"))
    return link.run(Call("publish", arguments))[0]


def clashes(link: Link, events: Sequence[EncodedEvent]) -> dict[int, str]:
    """By index, a sentence on each event whose id belongs to an event of another topic."""
    [rows] = link.run(Call("event_topics", [texts([encoded.id for encoded in events])]))
    topics = {row[0]: row[1] for row in rows}
    return {
        index: (
            f"The event_id {encoded.id!r} belongs to an event on {first!r}, so an event on "
            f"{encoded.topic!r} cannot have it. Give each its own, such as by adding the topic."
        )
        for index, encoded in enumerate(events)
        if (first := topics.setdefault(encoded.id, encoded.topic)) != encoded.topic
    }


def refuse_clashes(link: Link, events: Sequence[EncodedEvent], stored: Sequence[Stored]) -> None:
    """Raise if `store` left out an event that is no repeat, as it has another topic."""
    if len(stored) < len(events) and (found := clashes(link, events)):
        raise InvalidOption(found[min(found)])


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
    own = _publishers_labels(encoded, chosen, rows)
    return {**encoded._asdict(), "labels": own, "published_at": published_at, "drafts": rows}


def _publishers_labels(
    encoded: EncodedEvent, chosen: Sequence[Route], rows: Sequence[Mapping[str, Any]]
) -> Mapping[str, str]:
    """The labels to keep with an event: the middleware's, without any subscriber's own."""
    if encoded.labels is not None:
        return encoded.labels
    if not middleware.current().on_enqueue:
        return {}
    for route, row in zip(chosen, rows, strict=True):
        if not route.subscriber.labels:
            return dict(json.loads(row["labels"] or "{}"))
    return dict(json.loads(outbox.publishers_labels(encoded) or "{}"))


def hints_of(stored: Sequence[Stored]) -> Hints:
    hints = Hints()
    for delivery in (delivery for one in stored for delivery in one.deliveries):
        hints.add(delivery.queue, delivery.position, delivery.due_in)
    return hints


def announce(link: Link, stored: Sequence[Stored]) -> None:
    for encoded, published_at, deliveries, _ in stored:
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
        RunningJob(job, 0, subscriber, 0, 0, overrides=traced, queue=queue, labels=job_labels)
    )
    template = f"Job %s {job_log.literal(subscriber)}, of event %s, is dead: %s"
    error = job_log.JobDied(subscriber, PayloadError.__name__)
    job_log.write(logging.ERROR, template, job, encoded.id, fault, extra=facts, exc_info=error)
