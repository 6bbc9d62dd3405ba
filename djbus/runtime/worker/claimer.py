"""Claiming jobs: finding the ranges of the ready index that have some, and asking for them.

The claim itself is SQL, called through `djbus.store.claims`. The worker sends the request that is
built here in the round trip that stores its outcomes.
"""

import math

from djbus.conf.patterns import QueuePatterns
from djbus.conf.schema import WorkerGroup
from djbus.db import Call, Link
from djbus.runtime.worker.cursors import Cursors
from djbus.runtime.worker.fair_lanes import Division, FairLanes
from djbus.runtime.worker.prefetch import MOST_JOBS_PER_CLAIM, Prefetch
from djbus.runtime.worker.scan_timer import ScanTimer
from djbus.runtime.worker.standby import REST, StandbyCursors
from djbus.store import claims, hints
from djbus.store.claims import ClaimResult
from djbus.store.hints import BACKUP_LOOK, HELD_FOR, LAST_LOOK, Hints, Turn

# The seconds between claims while the supervisor has not registered this process.
_UNREGISTERED_WAIT = 0.05
# The most jobs that one claim looks at, to get past those that must wait on their keys.
_WIDEST_SCAN = 2500
# A scan that gave enough chunks may have been too wide, so the next is this much of it.
_NARROWING = 0.9
# A survey visits every open lane, so the next also waits this long for each that is still open.
_REST_A_LANE = 0.0002
# A worker that has no room for the jobs that it was called to calls this many others.
_PASS_TO = 3
_NOTHING = Division([], 0)


class Claimer:
    def __init__(self, link: Link, process: str, group: WorkerGroup, poll: float) -> None:
        self._link, self._process, self._slots = link, process, group.job_slots
        self._standby = group.standby
        self.cursors = Cursors(QueuePatterns(group.queues), strict=group.strict)
        if group.standby:
            self.cursors = StandbyCursors(link, group)
            # A job must be seen before it is old enough, for the worker to come for it on time.
            poll = min(poll, max(group.standby, REST))
        self.fair_lanes = FairLanes(link, self.cursors)
        self.scan_timer = ScanTimer(poll)
        self.prefetch = Prefetch(self._slots)
        # The claimed jobs that are reserved or running.
        self.unfinished = 0
        self._scan = 0
        # How many jobs a claim scans for each that it wants, since many items make one chunk.
        self._width = 1.0
        self._claim_at = self._surveyed_at = 0.0
        # Whether the open lanes came from a hint just now, so that no survey need come first.
        self._was_hinted = False
        # While other workers rely on this one: from when a survey shows all that it was called to.
        self._called_for = math.inf
        self._expected: tuple[str, int] | None = None

    def on_hints(self, hints: Hints, now: float) -> None:
        turn = hints.turn or Turn.EVERYONE
        # A worker that has jobs to claim anyway must take these too in their order.
        if turn & (Turn.EVERYONE | Turn.FIRST) or hints.vague or self.cursors:
            self._was_hinted |= not self.cursors and not hints.vague
            self.cursors.add_hints(hints)
            self.scan_timer.hinted(now)
        else:
            self.cursors.rewind(hints)
            if Turn.BACKUP in turn:
                self.scan_timer.hinted(now + BACKUP_LOOK)
            self.scan_timer.want(now + LAST_LOOK)
        if turn & (Turn.FIRST | Turn.BACKUP):
            wait = HELD_FOR if Turn.FIRST in turn else HELD_FOR + BACKUP_LOOK
            self._called_for = min(self._called_for, now + wait)

    def expect(self, queue: str, position: int, now: float) -> None:
        """Have the next claim look at the end of this job's lane, whatever a survey finds."""
        self._expected = queue, position
        self.cursors.expect(queue, position)
        self.scan_timer.defer(now)

    def capacity(self) -> int:
        """How many more jobs the threads and the prefetch have room for."""
        return min(self._slots + self.prefetch.reserve - self.unfinished, MOST_JOBS_PER_CLAIM)

    def plan(self, room: int, now: float) -> tuple[Division, int]:
        """Survey the index if that is due, and give the sources and the limit of the next claim."""
        was_hinted, self._was_hinted = self._was_hinted, False
        expected, self._expected = self._expected, None
        if room <= 0 and now >= self.pass_on_at:
            self._pass_on(now)
        if room <= 0 or now < self._claim_at:
            return _NOTHING, 0
        if self.cursors and not was_hinted:
            self.scan_timer.want(now)
        if now >= self._survey_at():
            self._survey(now)
            if not self.cursors and now >= self._called_for:
                self._called_for = math.inf
            if expected:
                self.cursors.expect(*expected)
        if isinstance(self.cursors, StandbyCursors):
            return self._stand_by(self.cursors, room, now)
        return self._divide(room, now)

    @property
    def pass_on_at(self) -> float:
        """When a worker that has no room should look for jobs that were left to it."""
        return max(self._called_for, self.scan_timer.allowed_at)

    def _pass_on(self, now: float) -> None:
        self._survey(now)
        if left := self.cursors.heads():
            left.jobs, left.unable = _PASS_TO, {self._process}
            hints.send_now(self._link, left)
        self._called_for = math.inf

    def _survey(self, now: float) -> None:
        self._surveyed_at = now
        from_head = self.scan_timer.may_start_from_head(now, has_backlog=bool(self.cursors))
        survey = claims.survey(self._link, *self.cursors.to_survey(from_head=from_head))
        self.cursors.surveyed(survey.heads, from_head=from_head)
        self.scan_timer.surveyed(now, survey.seconds, from_head=from_head)

    def _divide(self, room: int, now: float) -> tuple[Division, int]:
        ranges, suspects = self.cursors.to_claim()
        limit = min(room, self._slots - self.unfinished) if suspects else room
        if limit <= 0:
            return _NOTHING, 0
        scan = max(self._scan, limit)
        if ranges and self.cursors.has_met_fair_lane:
            return self.fair_lanes.divide(ranges, scan, now, self._surveyed_at), limit
        return Division(ranges, max(scan, min(int(limit * self._width), _WIDEST_SCAN))), limit

    def request(
        self, division: Division, limit: int, freed: list[str], served: dict[str, None]
    ) -> Call:
        idle = max(self._slots - self.unfinished, 0)
        return claims.request(
            self._process,
            limit,
            division.ranges,
            scan=division.scan,
            idle=idle,
            freed=freed,
            served=served,
            keys=division.keys,
            standby=self._standby,
        )

    def record(self, division: Division, limit: int, result: ClaimResult, now: float) -> None:
        """Move the cursors past a claim, and size the next one."""
        claimed, admitted = len(result.claims), result.admit_result
        self.unfinished += claimed
        self.cursors.claimed(division.ranges, result)
        if self.cursors.has_met_fair_lane:
            self.fair_lanes.claimed(division, result)
        skipped = admitted.parked + len(admitted.discarded) if admitted else 0
        falls_short = claimed < limit and skipped > claimed
        has_more = result.next_position or result.key_scan
        self._scan = min(4 * skipped, _WIDEST_SCAN) if falls_short and has_more else 0
        if claimed and has_more and not skipped and result.claims[-1].members:
            growth = limit / claimed if claimed < limit else _NARROWING
            self._width = max(min(self._width * growth, _WIDEST_SCAN / limit), 1)
        else:
            self._width = 1
        self.prefetch.has_limit_keys = admitted is not None
        self.prefetch.start_within = admitted.start_within if admitted else math.inf
        if admitted and admitted.wants_idle:
            self.prefetch.limit(0)
        if not self.cursors:
            self.prefetch.limit(2 * claimed)
            # A survey right now would compete with the threads that are starting these jobs.
            self.scan_timer.defer(now)

    def wait_for_registration(self, now: float) -> None:
        self._claim_at = now + _UNREGISTERED_WAIT

    def next_at(self, now: float) -> float:
        """When a worker that has room should next claim or survey."""
        ranges, suspects = self.cursors.to_claim()
        can_claim = ranges and (not suspects or self.unfinished < self._slots)
        return max(self._claim_at, now if can_claim else self._survey_at())

    def _stand_by(self, cursors: StandbyCursors, room: int, now: float) -> tuple[Division, int]:
        if not cursors:
            return self._divide(room, now)
        if (due_in := cursors.measure()) is not None:
            self.scan_timer.want(now + due_in)
        lanes = len(cursors)
        division, limit = self._divide(room, now)
        # A fair lane closes if its old jobs all have paused keys. Each survey opens it again for
        # its young jobs, so the lanes after it must have their turn before the next.
        while len(cursors) < lanes:
            lanes = len(cursors)
            division, limit = self._divide(room, now)
        if not cursors:
            self._claim_at = now + REST
        return division, limit

    def _survey_at(self) -> float:
        lanes = len(self.cursors)
        rest = max(lanes * _REST_A_LANE, self.scan_timer.backlog_rest) if lanes else 0
        return max(self.scan_timer.next_at, self._surveyed_at + rest)
