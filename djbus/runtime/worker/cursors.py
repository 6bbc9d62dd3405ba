"""What a worker knows of the ready index: which lanes have jobs, and how far each is claimed.

While any old snapshot is open, the rows of claimed jobs stay in the index, and a scan from its
head slows without bound. So each lane has a cursor, and both claims and surveys go on from it.
A job that commits late, behind a cursor, is found by a hint or by a survey that ignores them.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

from djbus.conf.patterns import QueuePatterns
from djbus.store import positions
from djbus.store.claims import ClaimResult, Range
from djbus.store.hints import Hints

Lane = tuple[str, int]
Gap = tuple[str, str | None]

_LANES_A_CLAIM = 64
_MOST_EMPTY_LANES = 512


class Cursors:
    def __init__(self, patterns: QueuePatterns, *, strict: bool = False) -> None:
        self._queue_order = lru_cache(4096)(patterns.rank) if strict else lambda queue: 0
        self._patterns = patterns
        # The cursors of lanes that are thought to have jobs, and of those that ran dry.
        self._open: dict[Lane, int] = {}
        self._dry: dict[Lane, int] = {}
        self._unserved: set[str] = set()
        # When each queue was last claimed from, counted in claims.
        self._turns: dict[str, int] = {}
        self._turn = 0
        self.has_met_fair_lane = False
        # The open lanes by rank, while there are more than one claim takes. An entry may be stale.
        self._heap: list[tuple[tuple[int, ...], Lane]] = []

    def __len__(self) -> int:
        return len(self._open)

    def __contains__(self, lane: Lane) -> bool:
        return lane in self._open

    def at(self, lane: Lane) -> int:
        """The cursor of an open lane. That of a fair lane says how far it is surveyed for keys."""
        return self._open[lane]

    def end_of(self, lane: Lane) -> int:
        """The position before which claims from this lane stop."""
        return positions.start_of(lane[1] + 1)

    def close(self, lane: Lane) -> None:
        self._dry[lane] = self._open.pop(lane)

    def ranges_beside(self, fair: Lane) -> list[Range]:
        """The open ranges of the jobs that share the threads with this fair lane's."""
        queue, last = fair
        lanes = [lane for lane in range(last - 7, last) if positions.is_shared(lane)]
        return [self._range((queue, lane)) for lane in lanes if (queue, lane) in self._open]

    def take_turn(self, queue: str) -> None:
        self._turn += 1
        self._turns[queue] = self._turn

    def add_hints(self, hints: Hints) -> None:
        for (queue, _), position in hints.places.items():
            self.hint(queue, position)

    def rewind(self, hints: Hints) -> None:
        """Have surveys cover jobs that are left to others, in case those do not take them."""
        for lane, position in hints.places.items():
            if lane in self._dry:
                self._dry[lane] = min(self._dry[lane], position)

    def heads(self) -> Hints:
        """Where the open lanes begin."""
        hints = Hints()
        for (queue, _), cursor in self._open.items():
            hints.add(queue, cursor)
        return hints

    def hint(self, queue: str, position: int) -> None:
        """Note a job that became ready. An unknown lane is read from its start, for older jobs."""
        if self._patterns.match(queue):
            lane = (queue, positions.lane_of(position))
            cursor = self._open.get(lane, self._dry.pop(lane, positions.start_of(lane[1])))
            is_sooner = lane not in self._open or position < cursor
            self._open[lane] = min(cursor, position)
            self.has_met_fair_lane |= positions.is_fair(lane[1])
            if self._heap and is_sooner:
                heapq.heappush(self._heap, (self._rank(lane), lane))

    def expect(self, queue: str, position: int) -> None:
        """Open this position's lane, since a job may be about to join its end."""
        self.hint(queue, positions.start_of(positions.lane_of(position) + 1) - 1)

    def to_survey(self, *, from_head: bool) -> tuple[list[Range], list[Gap]]:
        """The ranges, and the gaps between queue names, that no open cursor covers."""
        skips: dict[str, list[tuple[int, int]]] = defaultdict(list)
        if not from_head:
            for (queue, lane), cursor in self._dry.items():
                skips[queue].append((positions.start_of(lane), cursor))
            for queue, lane in self._open:
                skips[queue].append((positions.start_of(lane), positions.start_of(lane + 1)))
        queues = self._patterns.exact | skips.keys()
        ranges = [
            Range(queue, start, end)
            for queue in queues
            for (_, start), (end, _) in pairwise(
                [(0, 0), *sorted(skips[queue]), (positions.END, 0)]
            )
            if start < end
        ]
        if not self._patterns.has_wildcard:
            return ranges, []
        names = sorted(queues if from_head else queues | self._unserved)
        return ranges, list(zip(["", *names], [*names, None], strict=True))

    def surveyed(self, heads: Iterable[tuple[str, int]], *, from_head: bool) -> None:
        if from_head:
            self._dry.update(
                (lane, at) for lane, at in self._open.items() if positions.only_grows(lane[1])
            )
            self._open, self._unserved = {}, set()
        for queue, position in heads:
            lane = (queue, positions.lane_of(position))
            if lane in self._dry or self._patterns.match(queue):
                self._dry.pop(lane, None)
                self.move(lane, position)
                self.has_met_fair_lane |= positions.is_fair(lane[1])
            else:
                self._unserved.add(queue)
        self._heap = []
        self._trim()

    def to_claim(self) -> tuple[list[Range], bool]:
        """The ranges for the next claim, and whether they hold suspects (jobs caught in a crash).

        The highest priority comes first, and its queues take turns.
        Suspects are claimed only for idle threads, so one claim never mixes them with others.
        Nor does it mix the queues of a strict order, since its jobs are run by their positions.
        """
        best = self._best()
        suspects = bool(best) and positions.holds_suspects(best[0][1])
        alike = takewhile(lambda lane: self._kind(lane) == self._kind(best[0]), best)
        return [self._range(lane) for lane in alike], suspects

    def claimed(self, ranges: Sequence[Range], result: ClaimResult) -> None:
        self._turn += 1
        for index, (queue, start, _) in enumerate(ranges[: result.exhausted_ranges + 1]):
            lane = (queue, positions.lane_of(start))
            self._turns[queue] = self._turn
            if index < result.exhausted_ranges:
                del self._open[lane]
                if positions.only_grows(lane[1]):
                    emptied = positions.start_of(lane[1]) | result.watermark
                    self._dry[lane] = start if queue in result.paused else emptied
            elif result.next_position is not None:
                self.move(lane, result.next_position)

    def _best(self) -> list[Lane]:
        """The first lanes by rank. Ranking them all for each claim would take quadratic time."""
        if len(self._open) <= _LANES_A_CLAIM:
            self._heap = []
            return sorted(self._open, key=self._rank)
        self._heap = self._heap or sorted((self._rank(lane), lane) for lane in self._open)
        best: dict[Lane, tuple[int, ...]] = {}
        while len(best) < _LANES_A_CLAIM:
            noted, lane = heapq.heappop(self._heap)
            if lane not in self._open:
                continue
            # A claim only ever moves a lane back, so its entry comes up no later than it should.
            if (rank := self._rank(lane)) == noted:
                best[lane] = rank
            else:
                heapq.heappush(self._heap, (rank, lane))
        for lane, rank in best.items():
            heapq.heappush(self._heap, (rank, lane))
        return list(best)

    def move(self, lane: Lane, cursor: int) -> None:
        self._open[lane] = cursor if positions.only_grows(lane[1]) else positions.start_of(lane[1])

    def _range(self, lane: Lane) -> Range:
        return Range(lane[0], self._open[lane], self.end_of(lane))

    def _kind(self, lane: Lane) -> tuple[int, bool]:
        return self._queue_order(lane[0]), positions.holds_suspects(lane[1])

    def _rank(self, lane: Lane) -> tuple[int, ...]:
        priority, turn = positions.priority_of(lane[1]), self._turns.get(lane[0], 0)
        return self._queue_order(lane[0]), -priority, turn, self._open[lane]

    def _trim(self) -> None:
        for lane in list(self._dry)[:-_MOST_EMPTY_LANES]:
            del self._dry[lane]
        if len(self._turns) > len(self._open) + _MOST_EMPTY_LANES:
            self._turns = {queue: self._turns.get(queue, 0) for queue, _ in self._open}
