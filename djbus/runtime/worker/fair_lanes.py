"""A worker's fair lanes: when a claim is divided among keys, and what each job is charged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from djbus.db import Link
from djbus.runtime.worker.cursors import Cursors, Lane
from djbus.runtime.worker.fair_share import NO_KEY, Account, FairShare
from djbus.runtime.worker.prefetch import PATIENCE
from djbus.store import fair_keys, positions
from djbus.store.claims import Claim, ClaimResult, Range
from djbus.store.fair_keys import KeyScan
from djbus.tasks.execution.reports import Report

_MOST_SHARES = 256


class Division(NamedTuple):
    """A claim's ranges, how many jobs to scan in them, and what it takes from a fair lane."""

    ranges: list[Range]
    scan: int
    keys: KeyScan | None = None
    share: FairShare | None = None


class FairLanes:
    def __init__(self, link: Link, cursors: Cursors) -> None:
        self._link, self._cursors = link, cursors
        self._shares: dict[Lane, FairShare] = {}
        # By job id: its share and account, and the seconds that it has been charged so far.
        self.charged: dict[int, tuple[FairShare, Account, float]] = {}

    def divide(self, ranges: list[Range], scan: int, now: float, surveyed_at: float) -> Division:
        """A claim is either for one fair lane and the jobs beside it, or for none of them."""
        ahead = list(takewhile(lambda one: not self._fair_lane_beside(one), ranges))
        if (lane := self._fair_lane_of(ranges[0])) is None:
            return Division(ahead, scan)
        share = self._share_of(lane)
        if share.needs_keys or share.surveyed_at < surveyed_at:
            self._survey(share, now)
        if not share.has_keys:
            if share.is_empty:
                self._cursors.close(lane)
            return Division(ahead, scan if ahead else 0)
        unkeyed = self._cursors.ranges_beside(lane)
        if ahead and not share.is_owed(has_unkeyed=bool(unkeyed)):
            return Division(ahead, scan)
        plan = share.plan(scan, has_unkeyed=bool(unkeyed))
        keys = plan.scan._replace(end=self._cursors.end_of(lane))
        return Division(unkeyed if plan.unkeyed else [], plan.unkeyed, keys, share)

    def claimed(self, division: Division, result: ClaimResult) -> None:
        if division.share and division.keys:
            self._cursors.take_turn(division.share.queue)
            if result.key_scan:
                division.share.scanned(division.keys, result.key_scan)
                places = result.admit_result.hints.places if result.admit_result else {}
                if left := places.get((division.share.queue, division.share.lane)):
                    division.share.rewind(division.keys, left)
        by_key: dict[tuple[str, int, str | None], list[int]] = defaultdict(list)
        for claim in result.claims:
            by_key[claim.queue, positions.lane_of(claim.position), claim.fair_key].append(claim.id)
        for (queue, lane, key), jobs in by_key.items():
            share = self._shares.get((queue, positions.fair_lane_of(lane)))
            if share and (key or share.has_keys):
                account = share.account_of(key or NO_KEY)
                share.charge(account, account.estimate * len(jobs))
                if not positions.is_shared(lane):
                    share.went_ahead = account
                self.charged |= dict.fromkeys(jobs, (share, account, account.estimate))

    def charge_running(self, claims: Iterable[Claim | None], now: float) -> None:
        """A job that has outlasted its charge is taken to be half done."""
        for claim in claims:
            if claim and (entry := self.charged.get(claim.id)):
                share, account, charged = entry
                if (elapsed := now - claim.receipt.received) > max(charged, PATIENCE / 4):
                    share.charge(account, 2 * elapsed - charged)
                    self.charged[claim.id] = share, account, 2 * elapsed
                    if elapsed > PATIENCE and account.estimate < elapsed:
                        account.usual = elapsed

    def settle(self, reports: Sequence[Report]) -> None:
        totals: dict[Account, tuple[FairShare, float, int, int]] = {}
        for claim, outcome, _, _, _ in reports:
            if not (entry := self.charged.pop(claim.id, None)):
                continue
            share, account, charged = entry
            _, before, jobs, ran = totals.get(account) or (share, 0.0, 0, 0)
            if outcome.started is None or outcome.finished is None:
                # The job goes back to its place, which the key's cursor has passed.
                if positions.lane_of(claim.position) == share.lane:
                    account.cursor = min(account.cursor, claim.position)
            else:
                jobs, ran = jobs + 1, ran + outcome.finished - outcome.started
            totals[account] = share, before + charged, jobs, ran
        for account, (share, charged, jobs, ran) in totals.items():
            share.settle(account, charged, jobs, ran / 1e6)

    def _fair_lane_of(self, jobs: Range) -> Lane | None:
        """The open fair lane of this range's queue and priority. Suspects go before it."""
        lane = positions.lane_of(jobs.start)
        fair = (jobs.queue, positions.fair_lane_of(lane))
        return fair if fair in self._cursors and not positions.holds_suspects(lane) else None

    def _fair_lane_beside(self, jobs: Range) -> Lane | None:
        is_shared = positions.is_shared(positions.lane_of(jobs.start))
        return self._fair_lane_of(jobs) if is_shared else None

    def _share_of(self, lane: Lane) -> FairShare:
        share = self._shares.pop(lane) if lane in self._shares else FairShare(*lane)
        self._shares[lane] = share
        if len(self._shares) > _MOST_SHARES:
            del self._shares[next(iter(self._shares))]
        return share

    def _survey(self, share: FairShare, now: float) -> None:
        lane = (share.queue, share.lane)
        after, limit = share.next_lap(now)
        floor, end = self._cursors.at(lane), self._cursors.end_of(lane)
        survey = fair_keys.survey(self._link, share.queue, floor, after, limit, end)
        share.surveyed(survey, now, has_lapped=limit > 0)
        self._cursors.move(lane, min(positions.start_of(share.lane) | survey.watermark, end))
