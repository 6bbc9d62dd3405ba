"""An event on its way to the store: checked, and packed as text."""

import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from djbus import conf
from djbus.conf import values
from djbus.events import topics
from djbus.exceptions import InvalidOption, PayloadError
from djbus.tasks.options import read_option
from djbus.tasks.serialization import codec
from djbus.tasks.serialization.tags import Event


class EncodedEvent(NamedTuple):
    id: str
    topic: str
    payload: str
    headers: str
    delay: float | None = None
    replayed_from: str | None = None
    # An event from an outbox brings the time of its publishing and the middleware's labels.
    published_at: datetime | None = None
    labels: Mapping[str, str] | None = None
    trace: str | None = None

    def decode(self) -> Event:
        """Give the event as a handler gets it. Only the database knows `published_at` exactly."""
        payload, headers = codec.decode(self.payload), codec.decode(self.headers)
        when = self.published_at or datetime.now(UTC)
        return Event(self.id, self.topic, payload, headers, when, self.replayed_from)


def new_id() -> str:
    """A UUID of version 7. It starts with the time, so its index grows at one end."""
    bits = (time.time_ns() // 10**6) << 80 | secrets.randbits(80)
    return str(UUID(int=bits & ~(0xF << 76 | 0x3 << 62) | 0x7 << 76 | 0x2 << 62))


def encode(
    topic: object,
    payload: object = None,
    headers: object = None,
    delay: object = None,
    event_id: object = None,
) -> EncodedEvent:
    name = read_option("The topic", topics.read_topic, topic)
    seconds = None if delay is None else read_option("The delay of an event", values.delay, delay)
    plain = str(event_id) if isinstance(event_id, UUID) or type(event_id) is int else event_id
    event_id = new_id() if event_id is None else read_option("An event_id", values.name, plain)
    named = isinstance(headers, Mapping) and all(isinstance(key, str) for key in headers)
    if not (named or headers is None):
        refusal = values.refusal("a dict whose keys are strings", headers)
        raise InvalidOption(f"The headers of an event {refusal}.")
    texts = pack(name, "payload", payload), pack(name, "headers", headers or {})
    return EncodedEvent(event_id, name, *texts, seconds)


def pack(topic: str, part: str, value: object) -> str:
    try:
        return codec.encode(value, True, conf.current().max_payload, enums=True)
    except codec.Refusal as refusal:
        raise PayloadError(f"Cannot publish {topic}: {part}{refusal.explain()}.") from None
