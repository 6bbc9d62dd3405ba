"""Storing outcomes, and waking their waiters. A claim is in flight until stored or fenced."""

import heapq
import logging
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from djbus.db import Call, Link, Rows
from djbus.runtime.process.signal_thread import SignalThread
from djbus.store import hints, outcomes
from djbus.store.claims import Claim
from djbus.store.outcomes import Outcome, OutcomeBatch, Setback, Success
from djbus.store.processes import RunningJob
from djbus.tasks.execution.reports import Report, announce

logger = logging.getLogger("djbus")

_MOST_CHARACTERS = 16 * 2**20
_MOST_ALARMS = 1000
_MOST_QUEUES = 64
_MOST_A_CALL = 2000


class Due(NamedTuple):
    # The keys that this worker's jobs have freed, and the rate keys that have room again.
    keys: list[str]
    followups: bool


_NOTHING = Due([], followups=False)


class InFlight:
    def __init__(self, link: Link, revision: str, signal_thread: SignalThread) -> None:
        self._link, self._revision, self._signal_thread = link, revision, signal_thread
        self._claims: set[tuple[int, int]] = set()
        self._unsaved: dict[int, Outcome] = {}
        self._to_announce: dict[tuple[int, int], Report] = {}
        # The jobs whose outcomes went in a call that failed, but may have committed.
        self._in_doubt: set[int] = set()
        # The reply to the last `save`, until `account` has read it.
        self._unaccounted: OutcomeBatch | None = None
        self.save_at = math.inf
        self.wakeups = Wakeups()

    def __len__(self) -> int:
        return len(self._claims) + self._signal_thread.backlog

    def take(self, claims: Iterable[Claim]) -> None:
        self._claims.update([claim[:2] for claim in claims])

    def finish(self, reports: Sequence[Report]) -> None:
        for report in reports:
            outcome = report.outcome
            if (keys := report.claim.keys) is not None:
                self._expect_wakeups(report.claim, keys)
            if report.has_receivers:
                self._to_announce[outcome[:2]] = report
            if report.settled is None:
                self._queue_outcome(outcome)
            elif report.settled:
                self._stored([outcome])
            else:
                self._fenced(outcome)

    def _expect_wakeups(self, claim: Claim, keys: str) -> None:
        """Ask for the wake-ups in advance, so that they share a round trip with the outcome."""
        self.wakeups.free(keys.split("\n") if keys else (), claim.queue)
        self.wakeups.needs_followups |= claim.batch is not None or claim.dependencies is not None

    def hand_back_strays(self, jobs: Iterable[RunningJob]) -> int:
        """Of the jobs that name this process, release those whose claim never reached it."""
        strays = [job for job in jobs if job[:2] not in self._claims]
        for job in strays:
            self._claims.add(job[:2])
            self._queue_outcome(Setback(job.id, job.claim, "unstarted"))
        return len(strays)

    def save(self, *also: Call, waking: Due = _NOTHING) -> list[Rows]:
        """Store what has ended, in one transaction with the other calls, and give their rows.

        `waking` names the wake-ups that those calls carry out.
        """
        batch = self._batch()
        outcome_batch = OutcomeBatch(batch, self._revision)
        calls = outcome_batch.calls()
        try:
            results = self._link.run(*calls, *also) if calls or also else []
        except Exception:
            self._in_doubt.update(outcome.id for outcome in batch)
            raise
        outcome_batch.read(results[: len(calls)])
        self.wakeups.free(outcome_batch.freed)
        self.wakeups.needs_followups |= outcome_batch.has_followups
        self.wakeups.done(waking)
        self._unaccounted = outcome_batch
        return results[len(calls) :]

    def account(self) -> hints.Hints:
        """Release the claims that `save` has settled, and give hints for jobs that went back.

        This is apart from `save` so that newly claimed jobs can start first.
        """
        outcome_batch, self._unaccounted = self._unaccounted, None
        if outcome_batch is None:
            return hints.Hints()
        left_out = len(self._unsaved) > len(outcome_batch.outcomes)
        unwritten = outcome_batch.unwritten()
        written = outcome_batch.outcomes
        if unwritten:
            written = [outcome for outcome in written if outcome.id in outcome_batch.written]
        for outcome in written:
            del self._unsaved[outcome.id]
        for outcome in written if outcome_batch.cancelled else ():
            if outcome.id in outcome_batch.cancelled:
                self._to_announce.pop(outcome[:2], None)
                self._signal_thread.announce_dropped("cancelled", [outcome.id])
        self._stored(written)
        if unwritten:
            self._resolve_unwritten(unwritten)
        self._in_doubt.intersection_update(self._unsaved)
        retry_at = time.monotonic() + outcomes.LOCK_RETRY if self._unsaved else math.inf
        self.save_at = 0 if left_out else retry_at
        hints.send(self._link, outcome_batch.hints)
        return outcome_batch.hints

    def _queue_outcome(self, outcome: Outcome) -> None:
        self.save_at = 0
        queued = self._unsaved.setdefault(outcome.id, outcome)
        if queued is not outcome:
            # This process was written off and then claimed the same job again.
            older, self._unsaved[outcome.id] = sorted((queued, outcome), key=lambda one: one.claim)
            self._fenced(older)

    def _batch(self) -> list[Outcome]:
        batch, room = [], _MOST_CHARACTERS
        for outcome in self._unsaved.values():
            batch.append(outcome)
            if type(outcome) is Success:
                room -= len(outcome.result or "")
            elif type(outcome) is Setback and outcome.failure:
                room -= len(outcome.failure.traceback)
            if room < 0:
                break
        return batch

    def _resolve_unwritten(self, unwritten: list[Outcome]) -> None:
        locked = {outcome.id for outcome in outcomes.still_claimed(self._link, unwritten)}
        for outcome in unwritten:
            del self._unsaved[outcome.id]
            if outcome.id in locked:
                # Moved to the back, large locked outcomes cannot fill every batch.
                self._unsaved[outcome.id] = outcome
            elif outcome.id in self._in_doubt:
                self._stored([outcome])
            else:
                self._fenced(outcome)

    def _stored(self, stored: Sequence[Outcome]) -> None:
        keys = [outcome[:2] for outcome in stored]
        if self._to_announce:
            reports = [self._to_announce.pop(key) for key in keys if key in self._to_announce]
            if reports:
                self._signal_thread.submit([partial(announce, report) for report in reports])
        self._claims.difference_update(keys)

    def _fenced(self, outcome: Outcome) -> None:
        self._claims.discard(outcome[:2])
        self._to_announce.pop(outcome[:2], None)
        if isinstance(outcome, Success) or outcome.kind != "unstarted":
            logger.warning(
                "Job %s was taken from this process while it ran, so this outcome is dropped.",
                outcome.id,
            )


class Wakeups:
    """What a worker owes to waiting jobs: to wake those of freed keys, and run follow-ups."""

    def __init__(self) -> None:
        self._freed: set[str] = set()
        self.needs_followups = False
        self._followups_at = math.inf
        self._alarms: list[tuple[float, str]] = []
        self._alarm_at: dict[str, float] = {}
        # The queues of its recent jobs with keys. The worker may claim their waiters directly.
        self.queues: dict[str, None] = {}

    @property
    def due_at(self) -> float:
        if self._freed or self.needs_followups:
            return 0
        return min(self._alarms[0][0] if self._alarms else math.inf, self._followups_at)

    def free(self, keys: Iterable[str], queue: str | None = None) -> None:
        self._freed.update(keys)
        if queue is not None and queue not in self.queues:
            self.queues = dict.fromkeys([*self.queues, queue][-_MOST_QUEUES:])

    def set_alarms(self, alarms: Mapping[str, float], now: float) -> float:
        """Note when rate keys have room again. Gives the seconds to the first that did not fit."""
        left = math.inf
        for key, seconds in alarms.items():
            if now + seconds + 0.001 >= self._alarm_at.get(key, math.inf):
                continue
            if len(self._alarms) < _MOST_ALARMS:
                self._alarm_at[key] = now + seconds
                heapq.heappush(self._alarms, (now + seconds, key))
            else:
                left = min(left, seconds)
        return left

    def follow_up_at(self, moment: float) -> None:
        self._followups_at = min(self._followups_at, moment)

    def due(self, now: float) -> Due:
        """The wake-ups that are due. They stay so until `done`, in case the call for them fails."""
        while self._alarms and self._alarms[0][0] <= now:
            _, key = heapq.heappop(self._alarms)
            self._alarm_at.pop(key, None)
            self._freed.add(key)
        if self._followups_at <= now:
            self.needs_followups, self._followups_at = True, math.inf
        return Due(list(self._freed)[:_MOST_A_CALL], self.needs_followups)

    def done(self, due: Due) -> None:
        self._freed.difference_update(due.keys)
        self.needs_followups &= not due.followups
