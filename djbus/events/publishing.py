"""Publishing events, as part of the caller's transaction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import transaction

from djbus import conf
from djbus.db.caller import Caller
from djbus.events import fan_out, notes, outbox
from djbus.events.notes import EncodedEvent
from djbus.exceptions import InvalidOption, PayloadError
from djbus.store import hints
from djbus.tasks.enqueueing import single
from djbus.tasks.options import Duration
from djbus.tasks.reporting import tracing

# A topic and a payload, or the arguments of `publish` by name.
Item: TypeAlias = tuple[str, object] | Mapping[str, Any]

_EVENTS_A_STATEMENT = 1000
_CHARACTERS_A_STATEMENT = 4 * 2**20
_FIELDS = ("topic", "payload", "headers", "delay", "event_id")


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
    note = notes.write(topic, payload, headers, delay, event_id)
    alias = _alias(using)
    if tracer := tracing.tracer():
        with tracer.sending("publish", note.topic) as span:
            _send([note._replace(trace=span.trace)], alias)
            span.sent(1, note.id)
    else:
        _send([note], alias)
    return note.id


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
    alias = _alias(using)
    if not (tracer := tracing.tracer()):
        return _send_many(events, alias, None)
    with tracer.sending("publish") as span:
        ids = _send_many(events, alias, span.trace)
        span.sent(len(ids), None)
        return ids


def _send_many(events: Iterable[Item], alias: str, trace: str | None) -> list[str]:
    ids = []
    with transaction.atomic(alias):
        for batch in _batches(events):
            _send([note._replace(trace=trace) for note in batch] if trace else batch, alias)
            ids += [note.id for note in batch]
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


def _batches(events: Iterable[Item]) -> Iterator[list[EncodedEvent]]:
    batch, size = [], 0
    for index, item in enumerate(events):
        if isinstance(item, tuple | list) and 1 <= len(item) <= len(_FIELDS):
            item = dict(zip(_FIELDS, item, strict=False))
        if not (isinstance(item, Mapping) and "topic" in item and set(item) <= set(_FIELDS)):
            raise InvalidOption(
                f"Item {index} of publish_many() must be a (topic, payload) pair, or a dict of "
                f"{', '.join(_FIELDS)}."
            )
        try:
            batch.append(note := notes.write(**item))
        except (InvalidOption, PayloadError) as error:
            raise type(error)(f"Item {index}: {error}") from None
        size += len(note.payload) + len(note.headers)
        if len(batch) >= _EVENTS_A_STATEMENT or size >= _CHARACTERS_A_STATEMENT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _send(batch: Sequence[EncodedEvent], alias: str) -> None:
    if alias == conf.current().database or single.inline_runners:
        send(batch)
    else:
        outbox.add(alias, batch)


def send(
    batch: Sequence[EncodedEvent], router: fan_out.Router = fan_out.by_topic
) -> list[fan_out.Stored]:
    if single.inline_runners:
        batch = [note._replace(delay=None) for note in batch]
    caller = Caller()
    stored = fan_out.store(caller, batch, router)
    if news := fan_out.hints_of(stored):
        hints.send_on_commit(caller, news)
    fan_out.announce(caller, stored)
    for run in single.inline_runners[-1:]:
        for delivery in (delivery for one in stored for delivery in one.deliveries):
            if delivery.position is not None and not delivery.is_duplicate:
                run(delivery.queue, delivery.position)
    return stored
