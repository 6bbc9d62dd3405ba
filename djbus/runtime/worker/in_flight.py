"""Storing outcomes. A claim is in flight until stored or fenced."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter, itemgetter

from djbus.db import Call, Rows
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.runtime.process import refusals
from djbus.runtime.process.journal import Journal
from djbus.runtime.process.recovery import Recovered
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.worker.log_queue import LogQueue
from djbus.runtime.worker.wakeups import Due, Wakeups
from djbus.store import hints, outcomes
from djbus.store.claims import Claim
from djbus.store.fleet.processes import RunningJob
from djbus.store.outcomes import Outcome, OutcomeBatch, Setback, Success
from djbus.tasks.execution.reports import Report, announce, of_jobs

logger = logging.getLogger("djbus")

_members_of = attrgetter("members")
# The id and the claim number, of a claim or of an outcome.
_key_of = itemgetter(slice(2))
_NOTHING = Due([], followups=False)


class InFlight:
    def __init__(
        self,
        link: Session,
        revision: str,
        signal_thread: SignalThread,
        journal: Journal | None = None,
    ) -> None:
        self._link, self._revision, self._signal_thread = link, revision, signal_thread
        self._journal = journal
        self._claims: set[tuple[int, int]] = set()
        # How many of those are items that follow the leader of an unfinished chunk.
        self._followers = 0
        self._unsaved: dict[int, Outcome] = {}
        self._to_announce: dict[tuple[int, int], Report] = {}
        # The jobs whose outcomes went in a call that failed, but may have committed.
        self._in_doubt: set[int] = set()
        # The outcomes for which nothing could be stored, and the claims whose outcomes were refused
        # and have become deaths.
        self._refused: list[Outcome] = []
        self._retry_refused_at = math.inf
        self._died_instead: set[tuple[int, int]] = set()
        # The reply to the last `save`, until `account` has read it.
        self._unaccounted: OutcomeBatch | None = None
        self._save_at = math.inf
        self._logs = LogQueue()
        self.wakeups = Wakeups()

    def __len__(self) -> int:
        """A chunk that is reserved or running counts as one."""
        held = len(self._claims) - self._followers + self._signal_thread.backlog
        return held or int(self._logs.is_behind)

    @property
    def save_at(self) -> float:
        return min(self._save_at, self._logs.due_at)

    def take(self, claims: Sequence[Claim]) -> None:
        self._claims.update(map(_key_of, claims))
        for leader in filter(_members_of, claims):
            items = leader.members or ()
            self._claims.update([item[:2] for item in items])
            self._followers += len(items) - 1
            if self._journal:
                self._journal.record_chunk(leader)

    def finish(self, reports: Sequence[Report]) -> None:
        self._logs.collect()
        jobs = of_jobs(reports)
        self._followers -= len(jobs) - len(reports)
        for report in jobs:
            claim, outcome, _, has_receivers, settled = report
            if (keys := claim.keys) is not None:
                self._expect_wakeups(claim, keys)
            if has_receivers:
                self._to_announce[outcome[:2]] = report
            if settled is None:
                self._queue_outcome(outcome)
            elif settled:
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
        if self._refused and time.monotonic() >= self._retry_refused_at:
            self._retry_refused_at = math.inf
            while self._refused:
                self._queue_outcome(self._refused.pop())
        batch = outcomes.first_batch(self._unsaved.values())
        outcome_batch = OutcomeBatch(batch, self._revision)
        # Logs come after the outcomes, so that none is written for a job that is not kept.
        calls = [*outcome_batch.calls(), *(log_calls := self._logs.calls())]
        try:
            results = self._link.run(*calls, *also) if calls or also else []
        except Exception as error:
            if refusals.is_refusal(error) and self._replace_refused(batch):
                return self.save(*also, waking=waking)
            self._in_doubt.update(outcome.id for outcome in batch)
            raise
        outcome_batch.read(results[: len(calls) - len(log_calls)])
        if log_calls:
            self._logs.read(results[len(calls) - 1])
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
        if len(written) == len(self._unsaved) and not unwritten:
            self._unsaved.clear()
        else:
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
        self._save_at = 0 if left_out else min(retry_at, self._retry_refused_at)
        hints.send(self._link, outcome_batch.hints)
        return outcome_batch.hints

    def _queue_outcome(self, outcome: Outcome) -> None:
        self._save_at = 0
        queued = self._unsaved.setdefault(outcome.id, outcome)
        if queued is not outcome:
            # This process was written off and then claimed the same job again.
            older, self._unsaved[outcome.id] = sorted((queued, outcome), key=lambda one: one.claim)
            self._fenced(older)

    def _replace_refused(self, batch: list[Outcome]) -> bool:
        """Put storable outcomes in the place of those that PostgreSQL refuses. False if none is."""
        found = refusals.substitutes(self._link, batch, self._revision)
        for job, substitute in found.items():
            outcome = self._unsaved.pop(job)
            if substitute is None:
                self._refused.append(outcome)
                self._retry_refused_at = time.monotonic() + refusals.RETRY
                continue
            self._unsaved[job] = substitute
            if refusals.has_died(outcome, substitute):
                self._to_announce.pop(outcome[:2], None)
                self._died_instead.add(outcome[:2])
        return bool(found)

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
        keys = list(map(_key_of, stored))
        if self._to_announce:
            reports = [self._to_announce.pop(key) for key in keys if key in self._to_announce]
            if reports:
                self._signal_thread.submit([partial(announce, report) for report in reports])
        if self._died_instead:
            deaths = [outcome for outcome in stored if outcome[:2] in self._died_instead]
            self._died_instead.difference_update(keys)
            self._signal_thread.submit([lambda: Recovered(deaths, set()).announce(Caller())])
        self._claims.difference_update(keys)
        if self._journal:
            self._journal.forget(keys)

    def _fenced(self, outcome: Outcome) -> None:
        self._claims.discard(outcome[:2])
        self._to_announce.pop(outcome[:2], None)
        self._died_instead.discard(outcome[:2])
        if self._journal:
            self._journal.forget([outcome[:2]])
        if isinstance(outcome, Success) or outcome.kind != "unstarted":
            logger.warning(
                "Job %s was taken from this process while it ran, so this outcome is dropped.",
                outcome.id,
            )
