"""Notifications: hints at where to look. Polling alone is correct; hints only make it sooner."""

import json
import logging
import math
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntFlag
from functools import partial
from weakref import WeakKeyDictionary

from django.db import Error

from djbus.db import Call, Link
from djbus.db.caller import Caller
from djbus.store import positions

logger = logging.getLogger("djbus")

CHANNEL = "djbus"
# A process notifies at most once in this many seconds.
WINDOW = 0.001
# `enqueue_and_notify` must ask the throttle before it inserts, so it may ask this much too early.
AHEAD = 0.0007
# This long after a notification, the jobs whose notifications it held back have committed.
HELD_FOR = WINDOW + AHEAD
# After any hint, a scheduler looks for due jobs again this soon, as a later hint may be held back.
LOOK_AGAIN = 0.1
# How long after a hint a worker looks, if its turn is `BACKUP` or `LAST`.
BACKUP_LOOK, LAST_LOOK = 0.02, 1.0
_LONGEST_PAYLOAD = 7000
_MOST_LANES = 200
# The scheduler's sweep finds the keys that do not fit.
_MOST_KEYS = 20
# A payload has this word among its keys, because the first release looks for it there.
_FOLLOWUPS = "followups"


class Turn(IntFlag):
    """What a supervisor asks of a worker with a hint. Hints that are merged ask for each thing."""

    NONE = 0
    # Claim, as every other worker does.
    EVERYONE = 1
    # Claim, and pass on whatever there is no room for.
    FIRST = 2
    # Look in a moment, in case the first could not, and pass on in the same way.
    BACKUP = 4
    # Look within a second, in case neither could.
    LAST = 8


@dataclass
class Hints:
    """What workers and schedulers should look at, as one notification tells it."""

    # The lowest position that became ready, by queue and lane.
    places: dict[tuple[str, int], int] = field(default_factory=dict)
    # Seconds until the soonest job that was put off is due.
    due_in: float = math.inf
    # There may be ready jobs that `places` does not name.
    vague: bool = False
    # The keys of limits that may have room for their waiters.
    keys: set[str] = field(default_factory=set)
    # A job's end has left work for `workflows/followups.py`.
    followups: bool = False
    # About how many jobs became ready, and so how many workers are worth waking.
    jobs: int = field(default=0, compare=False)
    # The workers that have no room for these jobs, and the supervisors that have begun to drain.
    unable: set[str] = field(default_factory=set)
    turn: Turn = Turn.NONE

    @classmethod
    def of_followups(cls) -> "Hints":
        return cls(due_in=0, followups=True)

    def __bool__(self) -> bool:
        return bool(self.places) or self.vague or self.due_in < math.inf

    def add(
        self, queue: str, place: int | None, due_in: float | None = None, jobs: int = 1
    ) -> None:
        if due_in is not None:
            self.due_in = min(self.due_in, due_in)
        if place is not None:
            self.jobs += jobs
            key = (queue, positions.lane_of(place))
            if key in self.places or len(self.places) < _MOST_LANES:
                self.places[key] = min(place, self.places.get(key, place))
            else:
                self.vague = True

    def free(self, keys: Iterable[str] | None, *, followups: bool = False) -> None:
        """Tell the schedulers what the end of some jobs has left for them to do."""
        if followups:
            self.due_in, self.followups = 0, True
        for key in keys or ():
            self.due_in = 0
            if len(self.keys) < _MOST_KEYS:
                self.keys.add(key)

    def merge(self, other: "Hints") -> None:
        for (queue, _), place in other.places.items():
            self.add(queue, place, jobs=0)
        self.jobs += other.jobs
        self.unable |= other.unable
        self.turn |= other.turn
        self.due_in = min(self.due_in, other.due_in)
        self.vague |= other.vague
        self.free(other.keys, followups=other.followups)

    def encode(self) -> str:
        due_in = self.due_in if self.due_in < math.inf else None
        places = [(queue, place) for (queue, _), place in self.places.items()]
        keys = [*self.keys, _FOLLOWUPS] if self.followups else [*self.keys]
        parts: list[object] = [places, due_in, self.vague, keys]
        if self.jobs > len(places) or self.unable or self.turn:
            parts.append([self.jobs, [*self.unable], self.turn])
        text = json.dumps(parts)
        return text if len(text) <= _LONGEST_PAYLOAD else json.dumps([[], due_in, True])

    @classmethod
    def decode(cls, payload: str) -> "Hints":
        """Anyone can notify the channel, so a payload that is not understood means "look"."""
        hints = cls()
        try:
            places, due_in, vague, *rest = json.loads(payload)
            keys = [key.encode().decode().replace("\0", "")[:500] for key in (rest or [[]])[0]]
            hints.free([key for key in keys if key != _FOLLOWUPS], followups=_FOLLOWUPS in keys)
            for queue, place in places:
                if not isinstance(queue, str) or not 0 <= place < positions.END or "\0" in queue:
                    raise ValueError(payload)
                hints.add(queue.encode().decode(), int(place))
            hints.add("", None, None if due_in is None else float(due_in))
            hints.vague |= bool(vague)
            if rest[1:]:
                jobs, unable, turn = rest[1][:3]
                hints.jobs, hints.unable = int(jobs), set(map(str, unable))
                hints.turn = Turn(turn & 15)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError):
            return cls(due_in=0, vague=True)
        return hints

    @classmethod
    def from_payloads(cls, payloads: list[str]) -> "Hints":
        """Merge what a listener received. No payload at all means that it may have missed some."""
        hints = cls() if payloads else cls(due_in=0, vague=True)
        for payload in payloads:
            hints.merge(cls.decode(payload))
        return hints


class Throttle:
    """Spaces out a process's notifications, as each takes a database-wide lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held = Hints()
        self._opens_at = 0.0

    def take_turn(self, hints: Hints | None = None, ahead: float = 0) -> Hints | None:
        """All that is to be sent now, or None if it is too soon and the hints must wait."""
        with self._lock:
            if hints:
                self._held.merge(hints)
            now = time.monotonic()
            if now + ahead < self._opens_at:
                return None
            self._opens_at = max(now, self._opens_at) + WINDOW
            held, self._held = self._held, Hints()
            return held


throttle = Throttle()
_uncommitted: WeakKeyDictionary[object, Hints] = WeakKeyDictionary()


def send(link: Link, hints: Hints) -> None:
    """Notify of work that is already committed."""
    if hints and (due := throttle.take_turn(hints)):
        send_now(link, due)


def send_now(link: Link, hints: Hints) -> None:
    """Notify of something that no worker would find by looking again, so it must not be held."""
    link.run(Call("notify", [hints.encode()]))


def send_on_commit(caller: Caller, hints: Hints) -> None:
    """Notify once the caller's transaction commits, of all that it enqueued at once."""
    if caller.has_commit_hook:
        _uncommitted.setdefault(caller.connection, Hints()).merge(hints)
        caller.once_on_commit(partial(_flush, caller))
    else:
        # Manual transactions have no commit hook, so PostgreSQL holds the notification.
        caller.run(Call("notify", [hints.encode()]))


def _flush(caller: Caller) -> None:
    send_committed(caller, _uncommitted.pop(caller.connection, Hints()))


def send_committed(caller: Caller, hints: Hints) -> None:
    try:
        if hints and (due := throttle.take_turn(hints)):
            caller.call_function("notify", [due.encode()])
    except Error as error:
        # The jobs are committed, so the caller must not be told that enqueueing failed.
        logger.warning("Could not notify the workers, which will poll instead: %s", error)
