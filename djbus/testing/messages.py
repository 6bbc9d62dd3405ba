"""`testing.streamed`."""

import json
from typing import Any, NamedTuple

from djbus.exceptions import InvalidOption
from djbus.models import StreamMessage
from djbus.streams import audience
from djbus.streams.handle import Stream, stream


class _Message(NamedTuple):
    stream: Stream
    event: str
    # Text as it was sent, and JSON decoded.
    data: Any


class Sent(_Message):
    """A message, which unpacks as its stream, its event and its data."""

    # The ids of its users, as text, or None if it is for everyone.
    to: frozenset[str] | None = None
    # Whether `exclude` keeps it from some page.
    excludes: bool = False


def streamed(
    *parts: object, job: object = None, batch: object = None, to: object = audience.EVERYONE
) -> list[Sent]:
    """List the kept messages of `djbus.stream(...)`, or of all streams, oldest first.

    With `to=user` it lists what that user gets, and with `to=None` what an anonymous visitor does.
    """
    messages = StreamMessage.objects.order_by("id")
    if parts or job is not None or batch is not None:
        is_given = len(parts) == 1 and isinstance(parts[0], Stream)
        chosen: Any = parts[0] if is_given else stream(*parts, job=job, batch=batch)
        messages = messages.filter(stream=chosen.name)
    is_anonymous = to is None or getattr(to, "is_anonymous", False)
    try:
        users = frozenset() if is_anonymous else audience.read_users(to)
    except ValueError as error:
        raise InvalidOption(f"to of streamed() {error}.") from None
    found = map(_sent, messages)
    return [one for one in found if users is None or one.to is None or one.to & users]


def _sent(row: StreamMessage) -> Sent:
    event, data, (users, excluded) = audience.Addressed.of_row(row.event, row.data, row.envelope)
    sent = Sent(Stream(row.stream), event, json.loads(data) if row.is_json else data)
    sent.to, sent.excludes = users, bool(excluded)
    return sent
