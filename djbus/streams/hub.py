"""A web process's thread that reads each new message once, for all of its browsers.

It runs while any are connected. One that joins is brought up to the hub's position, a page at a
time, and from then on is live. This thread does both, so nothing falls between the two.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from djbus import conf
from djbus.db.caller import Caller
from djbus.db.listener import Listener
from djbus.db.loop import Loop
from djbus.db.session import Session
from djbus.streams import frames, log, names, replay, states
from djbus.streams.audience import Outgoing, Reader

STATES_EVERY = 0.25
# The hub always pauses this long, so that a flood of notifications is read in batches.
_SHORTEST_PAUSE = 0.002
# The hub stays this long after its last browser, so that a page's reload does not restart it.
_LINGER = 2.0
_JOINS_A_STEP = 100

_lock = threading.Lock()
_running: list["Hub"] = []
# A browser that is this many bytes behind is dropped.
MOST_BYTES = 4 * 2**20
# What a frame costs beside its text.
_OVERHEAD = 64


class Viewer:
    """The frames that wait for one browser. The hub's lock guards every attribute."""

    __slots__ = (
        "_frames",
        "_size",
        "is_dropped",
        "loop",
        "position",
        "reader",
        "ready",
        "state",
        "stream",
    )

    def __init__(self, stream: str, position: int | None, reader: Reader) -> None:
        self.stream, self.position, self.reader = stream, position, reader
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


def _wake(viewers: Iterable[Viewer]) -> None:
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


def join(viewer: Viewer) -> "Hub":
    with _lock:
        if not _running:
            _running.append(Hub())
            threading.Thread(target=_running[0].run, name="djbus streams", daemon=True).start()
        _running[0].admit(viewer)
        return _running[0]


class Hub(Loop):
    name = "hub of streams"

    def __init__(self) -> None:
        self._wakeup = threading.Event()
        self._session: Session | None = None
        self._listener: Listener | None = None
        self._position: int | None = None
        self._viewers: set[Viewer] = set()
        self._live: dict[str, set[Viewer]] = defaultdict(set)
        # The viewers that wait for their next page of missed messages, in order of arrival.
        self._behind: dict[Viewer, None] = {}
        self._states_at = 0.0
        self._left_at = time.monotonic()

    def admit(self, viewer: Viewer) -> None:
        self._viewers.add(viewer)
        self._behind[viewer] = None
        self._wakeup.set()

    def take(self, viewer: Viewer) -> bytes:
        """Return the frames that wait for this browser, or a keep-alive if there are none."""
        with _lock:
            is_live = viewer in self._live.get(viewer.stream, ())
            if not (is_live or viewer.is_dropped):
                self.admit(viewer)
            waiting = viewer.take()
            if waiting or viewer.is_dropped:
                return waiting
            return frames.mark(self._position or 0) if is_live else b":\n\n"

    def leave(self, viewer: Viewer) -> None:
        with _lock:
            self._viewers.discard(viewer)
            self._behind.pop(viewer, None)
            self._live[viewer.stream].discard(viewer)
            if not self._live[viewer.stream]:
                del self._live[viewer.stream]
            self._left_at = time.monotonic()
            if not self._viewers:
                self._wakeup.set()

    def run(self) -> None:
        try:
            super().run()
        finally:
            if self._listener:
                self._listener.stop()
            if self._session:
                self._session.close()

    def is_finished(self) -> bool:
        with _lock:
            if self in _running and not self._viewers:
                _running[:] = [self] if time.monotonic() < self._left_at + _LINGER else []
            return self not in _running

    def pause(self, seconds: float) -> None:
        time.sleep(min(seconds, _SHORTEST_PAUSE))
        self._wakeup.wait(min(seconds, 60 if self._viewers else _LINGER) - _SHORTEST_PAUSE)
        self._wakeup.clear()

    def step(self) -> float:
        session = self._session or self._connect()
        # States are read before messages, so that a job's last message arrives before its end.
        found = self._read_states(session)
        with _lock:
            # Viewers are chosen before the head is read, so that none can be ahead of it.
            joining = list(islice(self._behind, _JOINS_A_STEP))
        head = log.place(session, self._position)
        if self._position is None or head.position < self._position:
            self._start_from(head.position)
        elif head.position > self._position:
            self._broadcast(session, head, self._position)
        if self._position == head.position:
            self._catch_up(session, joining, head.position)
            self._broadcast_states(found)
        if self._behind or self._position != head.position:
            return 0
        states_in = self._states_at - time.monotonic()
        return min(head.next_in, conf.current().poll, states_in if self._states_at else 60)

    def _connect(self) -> Session:
        caller = Caller()
        try:
            schema = caller.schema()
        finally:
            caller.connection.close()
        self._session = Session("streams", schema)
        if alias := conf.current().listen_alias:
            self._listener = Listener(schema, alias, log.CHANNEL, lambda _: self._wakeup.set())
            threading.Thread(target=self._listener.run, name="djbus listener", daemon=True).start()
        return self._session

    def _start_from(self, position: int) -> None:
        """Jump to a position and drop the live viewers, which learn of the gap on reconnecting."""
        with _lock:
            self._position = position
            lost = [viewer for viewers in self._live.values() for viewer in viewers]
            for viewer in lost:
                viewer.drop()
        _wake(lost)

    def _broadcast(self, session: Session, head: log.Head, after: int) -> None:
        with _lock:
            watched = head.touched & self._live.keys()
        page = log.read(session, watched, after, head.position)
        if page.has_gap:
            self._start_from(head.position)
            return
        by_stream: dict[str, list[log.Message]] = defaultdict(list)
        for one in page.messages:
            by_stream[one.stream].append(one)
        outgoing = {stream: log.outgoing(messages) for stream, messages in by_stream.items()}
        to_wake: list[Viewer] = []
        with _lock:
            for stream, messages in outgoing.items():
                for viewer in self._live.get(stream, ()):
                    if chunk := messages.to(viewer.reader):
                        viewer.give(chunk)
                        to_wake.append(viewer)
            self._position = page.position
        _wake(to_wake)

    def _catch_up(self, session: Session, chosen: list[Viewer], head: int) -> None:
        pages: dict[tuple[str, int | None], tuple[Outgoing, int]] = {}
        for viewer in chosen:
            if (place := (viewer.stream, viewer.position)) not in pages:
                pages[place] = replay.page(session, *place, head)
            with _lock:
                if viewer not in self._behind:
                    continue
                del self._behind[viewer]
                missed, viewer.position = pages[place]
                viewer.give(missed.to(viewer.reader) + frames.mark(viewer.position))
                if viewer.position == head:
                    self._live[viewer.stream].add(viewer)
                    if not names.parts_of(viewer.stream) and not self._states_at:
                        self._states_at = time.monotonic()
            _wake([viewer])

    def _read_states(self, session: Session) -> dict[str, str]:
        if not 0 < self._states_at <= time.monotonic():
            return {}
        with _lock:
            streams = list(self._live)
        found = states.read(session, streams)
        self._states_at = time.monotonic() + STATES_EVERY if found else 0
        return found

    def _broadcast_states(self, found: dict[str, str]) -> None:
        with _lock:
            to_wake = [
                viewer
                for stream, state in found.items()
                for viewer in self._live.get(stream, ())
                if viewer.state != state
            ]
            for viewer in to_wake:
                viewer.state = found[viewer.stream]
                viewer.give(frames.state(viewer.state))
        _wake(to_wake)
