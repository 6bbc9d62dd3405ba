"""Sharing a worker's threads among the fair keys of one queue and priority.

Each key has a *level*: the thread time that it has used, divided by its weight. The lowest level
goes next. A job is charged its key's usual run time as it is claimed, and the difference as it
ends. Each worker does this by itself, so a fleet shares in the same proportions with no shared row.
"""

import heapq
import math
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from djbus.store import positions
from djbus.store.fair_keys import KeyScan, KeyScanResult, KeySurvey

# The key of the jobs that have none.
NO_KEY = ""
# A key's first jobs are charged this many seconds, so that it gets them one at a time.
_UNKNOWN_RUN = 0.05
# What a job costs a worker beside its run, and what one costs that a limit has held back.
_OVERHEAD = 0.00003
# Quick jobs are taken in runs of this much thread time, to save a descent of the index for each.
_QUANTUM = 0.001
_SMOOTHING_JOBS = 8
# These bound a worker's memory. Beyond the first, keys take turns at being active.
MOST_ACTIVE = 2048
_MOST_REMEMBERED = 4 * MOST_ACTIVE
_ROTATE_EVERY = 0.25
# After a lap over all keys, the next waits for this many times what it cost.
_LAP_REST = 40
_LONGEST_LAP_REST = 30.0
_MOST_OVERPLANNED = 32


class Account:
    __slots__ = ("cursor", "is_resting", "key", "level", "usual", "was_served", "weight")

    def __init__(self, key: str, cursor: int) -> None:
        self.key, self.cursor = key, cursor
        self.level, self.weight = 0.0, 1.0
        # The seconds that its jobs run for, once one has ended.
        self.usual: float | None = None
        # Whether it has had a job since it last became active.
        self.was_served = False
        # Whether it is idle only to make room for other keys.
        self.is_resting = False

    @property
    def estimate(self) -> float:
        return _UNKNOWN_RUN if self.usual is None else self.usual


class Plan(NamedTuple):
    # How many jobs without a key to take, and which others.
    unkeyed: int
    scan: KeyScan


class FairShare:
    def __init__(self, queue: str, lane: int) -> None:
        self.queue, self.lane = queue, lane
        # The keys that are thought to have ready jobs, and the others, least recent first.
        self._active: dict[str, Account] = {}
        self._idle: dict[str, Account] = {}
        # The level at which keys last became active. No refund takes a key below it.
        self._base = 0.0
        self._highest = 0.0
        # The key after which the lap goes on, or None between laps.
        self._lap_after: str | None = ""
        self._lap_seconds = self._next_lap_at = self._rotate_at = 0.0
        self._may_miss_keys = False
        # How many more jobs than it needs a claim asks for, since keys may have few.
        self._overplan = 1.0
        self.surveyed_at = -math.inf
        # Whose job was last claimed ahead of the fair lane, as one that a limit has woken is.
        self.went_ahead: Account | None = None

    @property
    def has_keys(self) -> bool:
        return len(self._active) > (NO_KEY in self._active)

    @property
    def is_empty(self) -> bool:
        return not (self.has_keys or self._may_miss_keys or self._lap_after is not None)

    @property
    def needs_keys(self) -> bool:
        is_short = self._lap_after is not None and len(self._active) < MOST_ACTIVE // 2
        return is_short or not self.has_keys

    def is_owed(self, *, has_unkeyed: bool) -> bool:
        """Whether the fair lane should go before the woken jobs, of which there may be no end."""
        if (ahead := self.went_ahead) is None:
            return False
        if has_unkeyed:
            self._activate([NO_KEY])
        return any(one.level < ahead.level for one in self._active.values())

    def next_lap(self, now: float) -> tuple[str, int]:
        """After which key the next survey should look for more, and for how many."""
        is_due = now >= self._next_lap_at or (self._may_miss_keys and not self.has_keys)
        if self._lap_after is None and is_due:
            self._lap_after, self._lap_seconds, self._may_miss_keys = "", 0.0, False
        if self._lap_after is None:
            return "", 0
        if len(self._active) >= MOST_ACTIVE // 2:
            if now < self._rotate_at:
                return "", 0
            self._rotate_at = now + _ROTATE_EVERY
            self._make_room()
        return self._lap_after, max(MOST_ACTIVE - len(self._active), 0)

    def surveyed(self, survey: KeySurvey, now: float, *, has_lapped: bool) -> None:
        self.surveyed_at = now
        is_whole_lap = has_lapped and self._lap_after == "" and survey.next_after is None
        self._may_miss_keys |= survey.has_more and not is_whole_lap
        if has_lapped:
            self._lap_after = survey.next_after
            self._lap_seconds += survey.lap_seconds
            self._next_lap_at = now + min(self._lap_seconds * _LAP_REST, _LONGEST_LAP_REST)
        keys = [key for key, _ in survey.found]
        # A key that rests must wait for the lap, however often it enqueues.
        arrived = [key for key in keys[: survey.recent] if not self._is_resting(key)]
        self._activate(arrived + keys[survey.recent :])
        for key, position in survey.found:
            if account := self._active.get(key):
                account.cursor = min(account.cursor, position)

    def plan(self, limit: int, *, has_unkeyed: bool) -> Plan:
        """Divide the next `limit` jobs. The keys that come after those stand in for any short."""
        if has_unkeyed:
            self._activate([NO_KEY])
        elif NO_KEY in self._active:
            self._deactivate(self._active[NO_KEY])
        ties = count()
        heap = [(one.level, next(ties), one) for one in self._active.values()]
        heapq.heapify(heap)
        counts: dict[Account, int] = {}
        room = limit
        while room > 0:
            level, _, account = heapq.heappop(heap)
            cost = account.estimate / account.weight
            lead = heap[0][0] - level + _QUANTUM / account.weight if heap else room * cost + cost
            jobs = min(max(int(lead / cost), 1), room)
            counts[account] = counts.get(account, 0) + jobs
            room -= jobs
            heapq.heappush(heap, (level + jobs * cost, next(ties), account))
        unkeyed = counts.pop(self._active[NO_KEY], 0) if has_unkeyed else 0
        room = int((limit - unkeyed) * (self._overplan - 1))
        while room > 0 and heap:
            account = heapq.heappop(heap)[2]
            if account not in counts and account.key != NO_KEY:
                counts[account] = jobs = max(int(_QUANTUM / account.estimate), 1)
                room -= jobs
        keys, cursors = [one.key for one in counts], [one.cursor for one in counts]
        return Plan(
            unkeyed, KeyScan(self.queue, keys, cursors, [*counts.values()], limit - unkeyed)
        )

    def scanned(self, scan: KeyScan, result: KeyScanResult) -> None:
        """Move the keys' cursors past a claim, and note which keys have run out."""
        given = [0] * len(scan.keys)
        for index, jobs, cursor, weight in result.by_key:
            account, given[index] = self._active[scan.keys[index]], jobs
            account.cursor, account.weight, account.was_served = cursor, weight, True
            account.level += jobs * _OVERHEAD / weight
        read = max((one[0] for one in result.by_key), default=0) if result.is_full else len(given)
        for key, wanted, jobs in zip(scan.keys[:read], scan.counts, given, strict=False):
            if jobs < wanted:
                self._deactivate(self._active[key])
        if got := sum(given[:read]):
            self._overplan = min(sum(scan.counts[:read]) / got, _MOST_OVERPLANNED)

    def rewind(self, scan: KeyScan, position: int) -> None:
        """A claim has left jobs that it scanned, the first at `position`."""
        for key, before in zip(scan.keys, scan.cursors, strict=True):
            if account := self._active.get(key) or self._idle.get(key):
                account.cursor = min(account.cursor, max(before, position))

    def account_of(self, key: str) -> Account:
        if not (account := self._active.get(key) or self._idle.get(key)):
            account = Account(key, positions.start_of(self.lane))
            account.level = self._base
            self._remember(account)
        return account

    def charge(self, account: Account, seconds: float) -> None:
        """A negative charge is a refund."""
        account.level = level = max(account.level + seconds / account.weight, self._base)
        if level > self._highest:
            self._highest = level

    def settle(self, account: Account, charged: float, jobs: int, seconds: float) -> None:
        """`jobs` have ended after running for `seconds` in all."""
        self.charge(account, seconds - charged)
        if jobs:
            mean, usual = seconds / jobs + _OVERHEAD, account.usual
            share = jobs / (jobs + _SMOOTHING_JOBS)
            account.usual = mean if usual is None else usual + (mean - usual) * share

    def _is_resting(self, key: str) -> bool:
        return key in self._idle and self._idle[key].is_resting

    def _activate(self, keys: Iterable[str]) -> None:
        """A key joins just behind the lowest, so that it has saved nothing up while it was idle."""
        active = self._active
        if not (new := [key for key in dict.fromkeys(keys) if key not in active]):
            return
        levels = (one.level - one.estimate / one.weight for one in active.values())
        # With nobody active, the time that any key has used was taken from no other.
        self._base = max(self._base, min(levels, default=self._highest))
        room, start = 2 * MOST_ACTIVE - len(active), positions.start_of(self.lane)
        self._may_miss_keys |= len(new) > room
        for key in new if new == [NO_KEY] else new[: max(room, 0)]:
            active[key] = account = self._idle.pop(key, None) or Account(key, start)
            account.level = max(account.level, self._base)
            account.was_served = account.is_resting = False

    def _make_room(self) -> None:
        """Let the keys that have had the most rest for a lap. They keep their levels."""
        excess = len(self._active) - MOST_ACTIVE * 3 // 4
        served = (one for one in self._active.values() if one.was_served)
        resting: Sequence[Account] = heapq.nlargest(excess, served, key=lambda one: one.level)
        for account in resting:
            self._deactivate(account)
            self._may_miss_keys = account.is_resting = True

    def _deactivate(self, account: Account) -> None:
        self._remember(self._active.pop(account.key))

    def _remember(self, account: Account) -> None:
        self._idle[account.key] = account
        if len(self._idle) > _MOST_REMEMBERED + MOST_ACTIVE:
            self._idle = dict(list(self._idle.items())[-_MOST_REMEMBERED:])
