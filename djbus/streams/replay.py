"""What a browser has missed."""

import zlib

from djbus.db import Link
from djbus.db.caller import Caller
from djbus.streams import frames, log, states

# This position asks for all messages that are kept, with no reload for those that are not.
ALL_KEPT = -1


def page(link: Link, stream: str, after: int | None, head: int) -> tuple[bytes, int]:
    """Return the next page of missed messages, and the position that the browser then has."""
    if after is not None and after > head:
        # The browser is ahead of the log, so the database was restored or replaced.
        return frames.reload(head), head
    found = log.read(link, [stream], head if after is None else max(after, 0), head)
    while found.has_gap and after == ALL_KEPT:
        found = log.read(link, [stream], min(found.position, head), head)
    if found.has_gap:
        return frames.reload(found.position), found.position
    parts = (frames.message(one.position, one.event, one.data) for one in found.messages)
    return b"".join(parts), found.position


def whole_response(stream: str, after: int | None, seen_state: str) -> bytes:
    """Answer for a server that cannot stream. The event id records the state last sent."""
    link = Caller()
    state = states.read(link, [stream]).get(stream)
    head = log.place(link).position
    body, position = page(link, stream, after, head)
    digest = f"{zlib.crc32(state.encode()):x}" if state and position >= head else seen_state
    if state and digest != seen_state:
        body += frames.state(state)
    opening = frames.OPENING if position >= head else frames.HURRIED_OPENING
    return opening + body + frames.mark(f"{position}.{digest}" if digest else position)
