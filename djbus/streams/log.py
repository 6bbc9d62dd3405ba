"""The stored messages of all streams, in one order."""

import logging
import math
from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

from django.db import Error

from djbus import conf
from djbus.db import Call, Link
from djbus.db.caller import Caller
from djbus.streams import frames
from djbus.streams.audience import Addressed, Outgoing

logger = logging.getLogger("djbus")

CHANNEL = "djbus_streams"
PAGE_BYTES = 2**20


class Head(NamedTuple):
    position: int
    # Seconds until `place` has more to do.
    next_in: float
    # The streams with messages that the caller has not seen.
    touched: set[str]


class Message(NamedTuple):
    position: int
    stream: str
    event: str
    data: str
    envelope: str | None


class Page(NamedTuple):
    messages: list[Message]
    # The position after which the next page starts.
    position: int
    # Whether some messages up to `position` are no longer kept.
    has_gap: bool


def place(link: Link, seen: int | None = None, *, tell: bool = False) -> Head:
    calls = [Call("stream_place", [conf.current().streams.keep, tell])]
    calls += [] if seen is None else [Call("stream_touched", [seen])]
    [(position, next_in)], *touched = link.run(*calls)
    names = {name for rows in touched for (name,) in rows}
    return Head(position, math.inf if next_in is None else next_in, names)


def read(link: Link, streams: Collection[str], after: int, upto: int) -> Page:
    if after == upto:
        return Page([], upto, has_gap=False)
    [[*rows, (end, *_)]] = link.run(Call("stream_read", [list(streams), after, upto, PAGE_BYTES]))
    return Page([Message(*row) for row in rows], abs(end), has_gap=end < 0)


def outgoing(messages: Iterable[Message]) -> Outgoing:
    opened = (
        (one.position, Addressed.of_row(one.event, one.data, one.envelope)) for one in messages
    )
    return Outgoing((frames.message(at, one.event, one.data), one.audience) for at, one in opened)


def position_ago(link: Link, seconds: float) -> int:
    [[(position,)]] = link.run(Call("stream_position", [seconds]))
    return int(position)


def place_on_commit(caller: Caller) -> None:
    """Give messages their positions after the commit, as that takes a lock all senders share."""
    if caller.has_commit_hook:
        caller.once_on_commit(partial(_place_committed, caller))


def _place_committed(caller: Caller) -> None:
    try:
        place(caller, tell=True)
    except Error as error:
        # The message is committed, so the sender must not be told that it failed.
        logger.warning("Could not tell the web servers of a message, so they will poll: %s", error)
