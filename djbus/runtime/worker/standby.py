"""The cursors of a standby worker, whose lanes end where the jobs begin that are too young."""

from collections.abc import Iterable, Sequence

from djbus.conf.patterns import QueuePatterns
from djbus.conf.schema import WorkerGroup
from djbus.db import Link
from djbus.runtime.worker.cursors import Cursors, Lane
from djbus.store import positions, standby
from djbus.store.claims import ClaimResult, Range

# Having found only young jobs, a worker rests for this many seconds, however many more arrive.
REST = 0.1


class StandbyCursors(Cursors):
    def __init__(self, link: Link, group: WorkerGroup) -> None:
        super().__init__(QueuePatterns(group.queues), strict=group.strict)
        self._link, self._standby = link, group.standby
        # Where each lane ended when it was last measured. A survey has them all measured anew.
        self._ends: dict[Lane, int] = {}
        # The first job of each fair lane, since the cursor of such a lane does not say.
        self._fair_heads: dict[Lane, int] = {}

    def measure(self) -> float | None:
        """Find the ends of the open lanes that have none, and close those with only young jobs.

        Gives the seconds until the first of their young jobs is old enough.
        """
        if not (lanes := [lane for lane in self._open if lane not in self._ends]):
            return None
        found = standby.overflow(self._link, list(map(self._whole, lanes)), self._standby)
        for lane, (_, head, end) in zip(lanes, found.ranges, strict=True):
            is_fair = positions.is_fair(lane[1])
            if is_fair:
                self._fair_heads[lane] = head
            if not is_fair or head == end:
                self.move(lane, head)
            if head == end:
                self.close(lane)
            else:
                self._ends[lane] = end
        return found.due_in

    def end_of(self, lane: Lane) -> int:
        return self._ends.get(lane) or super().end_of(lane)

    def close(self, lane: Lane) -> None:
        super().close(lane)
        self._ends.pop(lane, None)

    def surveyed(self, heads: Iterable[tuple[str, int]], *, from_head: bool) -> None:
        super().surveyed(heads, from_head=from_head)
        self._ends = {}
        if from_head:
            self._fair_heads = {}

    def claimed(self, ranges: Sequence[Range], result: ClaimResult) -> None:
        super().claimed(ranges, result)
        for queue, start, end in ranges[: result.exhausted_ranges]:
            lane = (queue, positions.lane_of(start))
            self._ends.pop(lane, None)
            # The young jobs are still there, so the next survey must not skip them.
            if lane in self._dry:
                self._dry[lane] = min(self._dry[lane], end)

    def _whole(self, lane: Lane) -> Range:
        start = self.at(lane)
        if positions.is_fair(lane[1]):
            start = min(start, self._fair_heads.get(lane, positions.start_of(lane[1])))
        return Range(lane[0], start, positions.start_of(lane[1] + 1))
