"""One connected browser. The hub's thread fills it, and its event loop empties it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

# A browser that is this many bytes behind is dropped.
MOST_BYTES = 4 * 2**20
# What a frame costs beside its text.
_OVERHEAD = 64


class Viewer:
    """The frames that wait for one browser. The hub's lock guards every attribute."""

    __slots__ = ("_frames", "_size", "is_dropped", "loop", "position", "ready", "state", "stream")

    def __init__(self, stream: str, position: int | None) -> None:
        self.stream, self.position = stream, position
        self.loop, self.ready = asyncio.get_running_loop(), asyncio.Event()
        self.state: str | None = None
        self.is_dropped = False
        self._frames: list[bytes] = []
        self._size = 0

    def give(self, frame: bytes) -> None:
        if self._size > MOST_BYTES:
            self.drop()
        elif not self.is_dropped:
            self._frames.append(frame)
            self._size += len(frame) + _OVERHEAD

    def drop(self) -> None:
        self._frames, self._size, self.is_dropped = [], 0, True

    def take(self) -> bytes:
        frames, self._frames, self._size = self._frames, [], 0
        return b"".join(frames)


def wake(viewers: Iterable[Viewer]) -> None:
    """Wake the viewers, with only one call into each event loop."""
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Event]] = defaultdict(list)
    for viewer in viewers:
        by_loop[viewer.loop].append(viewer.ready)
    for loop, events in by_loop.items():
        # A loop that has closed raises RuntimeError.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(_set_all, events)


def _set_all(events: list[asyncio.Event]) -> None:
    for event in events:
        event.set()
