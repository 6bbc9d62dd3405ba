"""What a browser has missed."""

import zlib

from djbus.db import Link
from djbus.db.caller import Caller
from djbus.streams import frames, log, states
from djbus.streams.audience import Audience, Outgoing, Reader

# This position asks for all messages that are kept, with no reload for those that are not.
ALL_KEPT = -1


def page(link: Link, stream: str, after: int | None, head: int) -> tuple[Outgoing, int]:
    """Return the next page of missed messages, and the position that the browser then has."""
    if after is not None and after > head:
        # The browser is ahead of the log, so the database was restored or replaced.
        return _reload(head)
    found = log.read(link, [stream], head if after is None else max(after, 0), head)
    while found.has_gap and after == ALL_KEPT:
        found = log.read(link, [stream], min(found.position, head), head)
    if found.has_gap:
        return _reload(found.position)
    return log.outgoing(found.messages), found.position


def _reload(position: int) -> tuple[Outgoing, int]:
    return Outgoing([(frames.reload(position), Audience())]), position


def whole_response(stream: str, after: int | None, seen_state: str, reader: Reader) -> bytes:
    """Answer for a server that cannot stream. The event id records the state last sent."""
    link = Caller()
    state = states.read(link, [stream]).get(stream)
    head = log.place(link).position
    missed, position = page(link, stream, after, head)
    body = missed.to(reader)
    digest = f"{zlib.crc32(state.encode()):x}" if state and position >= head else seen_state
    if state and digest != seen_state:
        body += frames.state(state)
    opening = frames.OPENING if position >= head else frames.HURRIED_OPENING
    return opening + body + frames.mark(f"{position}.{digest}" if digest else position)
