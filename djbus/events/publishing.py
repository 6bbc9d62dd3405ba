"""Publishing events, as part of the caller's transaction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import transaction

from djbus import conf
from djbus.db.caller import Caller
from djbus.events import encoding, fan_out, outbox
from djbus.events.encoding import EncodedEvent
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


def send(
    chunk: Sequence[EncodedEvent], router: fan_out.Router = fan_out.by_topic
) -> list[fan_out.Stored]:
    if run_inline := single.inline_runner.current:
        chunk = [encoded._replace(delay=None) for encoded in chunk]
    caller = Caller()
    stored = fan_out.store(caller, chunk, router)
    if wakeups := fan_out.hints_of(stored):
        hints.send_on_commit(caller, wakeups)
    fan_out.announce(caller, stored)
    if run_inline:
        for delivery in (delivery for one in stored for delivery in one.deliveries):
            if delivery.position is not None and not delivery.is_duplicate:
                run_inline(delivery.queue, delivery.position)
    return stored
