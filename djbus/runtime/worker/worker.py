"""A worker: claims jobs in batches for its threads, and stores what came of them."""

import logging
import math
from functools import partial
from time import monotonic

from djbus.conf.patterns import QueuePatterns
from djbus.db.caller import Caller
from djbus.limits import breakers, waking
from djbus.runtime.process import connections
from djbus.runtime.process.child_loop import ChildLoop
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.worker import isolation, prefetch
from djbus.runtime.worker.async_pool import AsyncPool
from djbus.runtime.worker.cursors import Cursors
from djbus.runtime.worker.in_flight import InFlight
from djbus.runtime.worker.scan_timer import ScanTimer
from djbus.runtime.worker.thread_pool import ThreadPool
from djbus.runtime.worker.wakeups import Due
from djbus.store import claims, hints, processes
from djbus.store.claims import Range
from djbus.store.hints import Hints
from djbus.tasks.execution import breaker_input
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.progress import PUBLISH_EVERY, progress
from djbus.workflows import followups

logger = logging.getLogger("djbus")

# While jobs are reserved, outcomes are stored at least this often.
_SAVE_EVERY = 0.02
# Seconds between claims while the supervisor has not registered this process.
_UNREGISTERED_WAIT = 0.05
# Claims stop while this many outcomes wait for a slow signal receiver.
_MOST_UNANNOUNCED = 2000
# The most jobs that one claim looks at, to get past those that must wait on their keys.
_WIDEST_SCAN = 2500


class Worker(ChildLoop):
    def __init__(self, orders: ChildConfig) -> None:
        super().__init__(orders)
        assert orders.group is not None
        self._lease = orders.settings.lease
        group = orders.group
        self._threads, self._max_jobs = group.seats, group.max_jobs
        self._lanes = Cursors(QueuePatterns(group.queues), strict=group.strict)
        self._lookout = ScanTimer(orders.settings.poll)
        self._pace = prefetch.Prefetch(self._threads)
        self._announcer = SignalThread(self.bell.ring)
        self._holdings = InFlight(self.session, orders.revision, self._announcer)
        hands = (self.board, self.bell, Executor(self._lease), partial(isolation.run_alone, orders))
        self._crew = AsyncPool(*hands, group.threads) if group.coroutines else ThreadPool(*hands)
        self.warden.seats = self._crew.seats
        if isinstance(self._crew, AsyncPool):
            self.warden.through = self._crew.loop.call_soon_threadsafe
        # Attempts that the breaker has yet to be told of.
        self._untold: list[breakers.Attempt] = []
        # Jobs that are reserved or running.
        self._in_hand = 0
        self._wakeups = self._holdings.wakeups
        # What came of following up, until it is passed on.
        self._sequels: followups.Round | None = None
        self._scan = 0
        self._claim_at = self._progress_at = 0.0
        self._audited = monotonic()
        self._audit_at = self._audited + self._lease
        # Whether the lanes that are open came from a hint just now, so no survey need come first.
        self._tipped_off = False

    def start(self) -> None:
        connections.look_after_connections()
        progress.on_change = self.bell.ring
        self._crew.start()
        self.board.ready = True

    def is_finished(self) -> bool:
        return bool(self.board.draining) and not self._holdings and self._wakeups.due_at > 0

    def stumbled(self) -> None:
        self._audit_at = 0
        self._crew.rouse()
        # Left to the schedulers, so that a fault in it cannot keep outcomes from being stored.
        self._wakeups.needs_followups = False
        connections.distrust_all()

    def hear(self, hints: Hints) -> None:
        now = monotonic()
        self._tipped_off |= not self._lanes and not hints.vague
        self._lanes.hear(hints)
        self._lookout.hinted(now)

    def step(self) -> float:
        now = monotonic()
        has_unstarted = self._collect(now)
        if self._untold:
            self._tell_breaker()
        if has_unstarted:
            # Jobs that go back are older than any that a claim in the same breath could find.
            self._follow(self._save(self._wakeups.due(now)))
        if now >= self._audit_at:
            self._audit(now)
        stretches, limit = self._plan(now)
        due = self._wakeups.due(now)
        if stretches or (limit and due.keys):
            news = self._claim(stretches, limit, due)
        else:
            self._crew.rouse()
            news = self._save(due) if any(due) or now >= self._holdings.save_at else None
        self._follow(news)
        if progress.changed and now >= self._progress_at:
            self._progress_at = now + PUBLISH_EVERY
            progress.publish(partial(processes.report_progress, self.session, self.process))
        self.board.held = len(self._holdings)
        self.board.idle = not (self._holdings or self._lanes)
        return self._delay(monotonic())

    def _collect(self, now: float) -> bool:
        """True if any job came back without having started."""
        self._crew.recall(float("inf") if self.board.draining or self.board.quiet else now)
        if not (reports := self._crew.collect()):
            return False
        if breaker := self.orders.settings.breaker:
            self._untold += breaker_input.attempts(breaker, reports)
        self._in_hand -= len(reports)
        self._holdings.finish(reports)
        if (claim := reports[-1].claim).dependencies:
            # The next link of a chain is likely to come here, and can be claimed as it is released.
            self._lanes.expect(claim.queue, claim.position)
        # The jobs may have enqueued others.
        self._lookout.want(now)
        spans = [
            outcome.finished - outcome.started
            for _, outcome, _, _, _ in reports
            if outcome.finished is not None and outcome.started is not None
        ]
        if spans:
            self._pace.observe(len(spans), sum(spans) / 1e6)
            troubled = [report.outcome for report in reports if report.error is not None]
            failures = sum(bool(getattr(outcome, "failure", None)) for outcome in troubled)
            self.board.attempts += len(spans)
            self.board.failures += failures
        if len(spans) < len(reports):
            self._pace.limit(0)
        return len(spans) < len(reports)

    def _tell_breaker(self) -> None:
        breaker = self.orders.settings.breaker
        assert breaker is not None
        if any(attempt.failed for attempt in self._untold):
            # So that few jobs are on their way if it opens.
            self._pace.limit(0)
        changes = breakers.note(self.session, breaker, self._untold)
        self._untold = []
        for change in changes:
            self._crew.recall(float("inf"))
            self._lookout.want(0)
            self._announcer.give([partial(breaker_input.announce, breaker.per, change)])

    def _save(self, due: Due) -> waking.AdmitResult | None:
        keys, follow = due.keys, [followups.REQUEST] if due.followups else []
        calls = [waking.request(keys)] if keys else []
        results = self._holdings.save(*follow, *calls, waking=due)
        self._sequels = followups.Round.of(results[0]) if follow else None
        return waking.receive(results[-1]) if keys else None

    def _follow(self, news: waking.AdmitResult | None) -> None:
        if news:
            self._lanes.hear(news.hints)
            news.hints.add("", None, self._wakeups.set_alarms(news.alarms, monotonic()))
            if news.discarded:
                self._announcer.drop("discarded", news.discarded)
        self._lanes.hear(self._holdings.account())
        if news:
            hints.send(self.session, news.hints)
        if sequels := self._sequels:
            self._sequels = None
            self._pass_on(sequels)

    def _pass_on(self, sequels: followups.Round) -> None:
        self._lanes.hear(sequels.hints)
        if sequels.next_in <= followups.PROMPT and not self.board.draining:
            self._wakeups.follow_up_at(monotonic() + sequels.next_in)
        elif sequels.next_in < math.inf:
            sequels.hints.merge(Hints.of_followups())
        if sequels.is_news:
            self._announcer.give([lambda: sequels.announce(Caller())])
        hints.send(self.session, sequels.hints)

    def _audit(self, now: float) -> None:
        """A claim can commit while its reply is lost, even some time after the reconnect."""
        jobs = processes.held(self.session, self.process, now - self._audited + 2 * self._lease)
        self._audited, self._audit_at = now, now + self._lease
        if strays := self._holdings.hand_back_strays(jobs):
            logger.warning("Handing back %s jobs whose claim never reached this worker.", strays)

    def _room(self) -> int:
        """How many jobs are worth claiming now."""
        if self.board.draining or self.board.quiet or self._announcer.backlog > _MOST_UNANNOUNCED:
            return 0
        if len(self._crew.reserved) > self._pace.reserve // 2:
            return 0
        room = min(self._threads + self._pace.reserve - self._in_hand, prefetch.MOST_A_CLAIM)
        if self._max_jobs is None:
            return room
        left = self._max_jobs - self.board.attempts - self._in_hand
        # Reserved jobs would go back at the drain, so it is spent only when all have started.
        self.board.spent = left <= 0 and not self._crew.reserved
        return min(room, left)

    def _plan(self, now: float) -> tuple[list[Range], int]:
        room = self._room()
        tipped_off, self._tipped_off = self._tipped_off, False
        if room <= 0 or now < self._claim_at:
            return [], 0
        if self._lanes and not tipped_off:
            self._lookout.want(now)
        if now >= self._lookout.next_at:
            from_head = self._lookout.may_start_from_head(now)
            survey = claims.survey(self.session, *self._lanes.to_survey(from_head=from_head))
            self._lanes.surveyed(survey.heads, from_head=from_head)
            self._lookout.surveyed(now, survey.seconds, from_head=from_head)
        stretches, suspects = self._lanes.to_claim()
        limit = min(room, self._threads - self._in_hand) if suspects else room
        return (stretches, limit) if limit > 0 else ([], 0)

    def _claim(self, stretches: list[Range], limit: int, due: Due) -> waking.AdmitResult | None:
        sent = monotonic()
        keys, follow = due.keys, [followups.REQUEST] if due.followups else []
        request = claims.request(
            self.process,
            limit,
            stretches,
            scan=self._scan,
            idle=max(self._threads - self._in_hand, 0),
            freed=keys,
            served=self._wakeups.queues,
        )
        self.session.once_sent = self._crew.rouse
        results = self._holdings.save(*follow, request, waking=due)
        haul = claims.receive(self.process, results[-1])
        if follow:
            claimed = {claim.id for claim in haul.claims} if haul and results[0] else ()
            self._sequels = followups.Round.of(results[0], claimed)
        now = monotonic()
        if haul is None:
            self._claim_at = now + _UNREGISTERED_WAIT
            self._wakeups.free(keys)
            return None
        self._holdings.take(haul.claims)
        self._in_hand += len(haul.claims)
        # A reply that lay unread for long may be for jobs that have since been rescued.
        self._crew.give(haul.claims, min(now + prefetch.PATIENCE, sent + self._lease * 0.75))
        self._lanes.claimed(stretches, haul)
        passed = haul.news.parked + len(haul.news.discarded) if haul.news else 0
        falls_short = len(haul.claims) < limit and passed > len(haul.claims)
        self._scan = min(4 * passed, _WIDEST_SCAN) if falls_short and haul.onward else 0
        self._pace.meets_keys = haul.news is not None
        if haul.news and haul.news.wants_idle:
            self._pace.limit(0)
        if not self._lanes:
            self._pace.limit(2 * len(haul.claims))
            # A survey right now would compete with the threads that are starting these jobs.
            self._lookout.defer(now)
        return haul.news

    def _delay(self, now: float) -> float:
        if self._crew.ring_when(self._pace.reserve // 2):
            return 0
        self._crew.rouse()
        wake = min(self._audit_at, self._holdings.save_at, self._wakeups.due_at)
        if progress.changed:
            wake = min(wake, self._progress_at)
        if self._crew.reserved:
            wake = min(wake, now + _SAVE_EVERY)
        if self._room() > 0:
            stretches, suspects = self._lanes.to_claim()
            can_claim = stretches and (not suspects or self._in_hand < self._threads)
            wake = min(wake, max(self._claim_at, now if can_claim else self._lookout.next_at))
        return wake - now
