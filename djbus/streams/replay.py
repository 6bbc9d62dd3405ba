"""What a browser has missed."""

import zlib

from djbus.db import Link
from djbus.streams import frames, log, states

# In place of a position: whatever is kept, with no complaint about what is not.
ALL_KEPT = -1


def page(link: Link, stream: str, after: int | None, head: int) -> tuple[bytes, int]:
    """The next of it, and the position that this brings the browser to."""
    if after is not None and after > head:
        # The database was restored, or is another.
        return frames.reload(head), head
    found = log.read(link, [stream], head if after is None else max(after, 0), head)
    while found.has_gap and after == ALL_KEPT:
        found = log.read(link, [stream], min(found.position, head), head)
    if found.has_gap:
        return frames.reload(found.position), found.position
    parts = (frames.message(one.position, one.event, one.data) for one in found.messages)
    return b"".join(parts), found.position


def whole_response(link: Link, stream: str, after: int | None, seen_state: str) -> bytes:
    """For a server that cannot hold a response open. The id notes which state was last sent."""
    state = states.read(link, [stream]).get(stream)
    head = log.place(link).position
    body, position = page(link, stream, after, head)
    digest = f"{zlib.crc32(state.encode()):x}" if state and position >= head else seen_state
    if state and digest != seen_state:
        body += frames.state(state)
    opening = frames.OPENING if position >= head else frames.HURRIED_OPENING
    return opening + body + frames.mark(f"{position}.{digest}" if digest else position)
