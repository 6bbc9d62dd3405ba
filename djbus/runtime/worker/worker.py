"""A worker's loop. Each step collects outcomes from the pool, stores them, and claims more jobs."""

import logging
import math
import threading
from functools import partial
from time import monotonic

from djbus.db.caller import Caller
from djbus.limits import breakers, waking
from djbus.runtime.cleanup import connections
from djbus.runtime.process import posix
from djbus.runtime.process.child_loop import ChildLoop
from djbus.runtime.process.journal import Journal
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.process.spawn import ChildConfig, end_with_programs, time_to_leave
from djbus.runtime.worker import isolation, rate_starts
from djbus.runtime.worker.async_pool import AsyncPool
from djbus.runtime.worker.claimer import Claimer
from djbus.runtime.worker.fair_lanes import Division
from djbus.runtime.worker.gc_allowance import GcAllowance
from djbus.runtime.worker.in_flight import InFlight
from djbus.runtime.worker.main_thread import SignalState
from djbus.runtime.worker.prefetch import MOST_JOBS_PER_CLAIM, PATIENCE
from djbus.runtime.worker.thread_pool import ThreadPool, crash_worker, is_handed_back
from djbus.runtime.worker.wakeups import Due
from djbus.store import claims, hints
from djbus.store.fleet import processes, task_sessions
from djbus.store.hints import Hints
from djbus.tasks.execution import breaker_input
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.progress import PUBLISH_EVERY, progress
from djbus.tasks.execution.reports import of_jobs
from djbus.tasks.logs.capture import capture
from djbus.tasks.logs.recording import recorder
from djbus.workflows import followups

logger = logging.getLogger("djbus")

# While jobs are reserved, outcomes are stored at least this often.
_SAVE_EVERY = 0.075
# Claims stop while this many outcomes wait for a slow signal receiver.
_MOST_UNANNOUNCED = 2000


class Worker(ChildLoop):
    def __init__(self, config: ChildConfig) -> None:
        super().__init__(config)
        assert config.group is not None
        self._lease = config.settings.lease
        group = config.group
        self._max_jobs = group.max_jobs
        self._claimer = Claimer(self.session, self.process, group, config.settings.poll)
        self._cursors, self._prefetch = self._claimer.cursors, self._claimer.prefetch
        self._fair_lanes = self._claimer.fair_lanes
        self._signal_thread = SignalThread(self.waker.wake)
        journal = Journal(config.journal)
        self._in_flight = InFlight(self.session, config.revision, self._signal_thread, journal)
        self._wakeups = self._in_flight.wakeups
        run_alone = partial(isolation.run_alone, config)
        parts = (self.shared, self.waker, Executor(self._lease), run_alone)
        self._pool = AsyncPool(*parts, group.threads) if group.coroutines else ThreadPool(*parts)
        self._pool.journal = journal
        # Only the main thread may set signal handlers, so a lone thread's jobs are given it.
        self._lends_main_thread = group.threads == 1 and not group.coroutines
        self.monitor.slots = self._pool.slots
        if isinstance(self._pool, AsyncPool):
            self.monitor.schedule = self._pool.loop.call_soon_threadsafe
        # The attempts that have yet to be reported to the breaker.
        self._breaker_attempts: list[breakers.Attempt] = []
        # The result of the last run of follow-ups, until its hints and signals are sent.
        self._followups: followups.Round | None = None
        self._gc_allowance = GcAllowance()
        self._progress_at = 0.0
        self._audited_at = monotonic()
        self._audit_at = self._audited_at + self._lease
        # Once the supervisor is lost, when to give up on the outcomes that are still unstored.
        self._leave_at = math.inf

    def start(self) -> None:
        # To store its outcomes, it may outlive its supervisor, if a shell waits to bound that.
        posix.end_with_parent(at_once=not self.config.host_mark)
        task_sessions.adopt(self.config.schema, self.process)
        connections.install_hooks()
        progress.on_change = recorder.on_change = self.waker.wake
        capture.start()
        if not self._lends_main_thread:
            self._pool.start()
        self.shared.ready = True

    def run(self) -> None:
        if self._lends_main_thread:
            threading.Thread(target=self._run_beside_jobs, name="djbus-worker", daemon=True).start()
            self._pool.serve_on_main_thread(SignalState(self.config.stacks))
        else:
            self._run_loop()

    def _run_loop(self) -> None:
        super().run()
        if self._leave_at < math.inf:
            end_with_programs(self.config.mark, self.process)

    def _run_beside_jobs(self) -> None:
        try:
            self._run_loop()
        except BaseException:  # noqa: BLE001
            crash_worker()
        self._pool.stop()

    def _drain(self, _signal: int) -> None:
        super()._drain(_signal)
        # A loop on another thread may have been woken by the signal before this handler ran.
        self.waker.wake()

    def on_parent_lost(self) -> None:
        self.shared.draining = True
        self._leave_at = monotonic() + time_to_leave(self.config.settings)
        logger.warning(
            "The supervisor is gone. Worker %s stores its outcomes and ends.", self.process
        )

    def is_finished(self) -> bool:
        if not self.shared.draining:
            return False
        # A worker that has lost its supervisor does not wait for the jobs that are running.
        left_behind = sum(map(bool, self.shared.running)) if self._leave_at < math.inf else 0
        is_done = len(self._in_flight) <= left_behind and self._wakeups.due_at > 0
        return is_done or monotonic() >= self._leave_at

    def on_failed_step(self) -> None:
        self._audit_at = 0
        self._pool.wake_threads()
        # Follow-ups are left to the schedulers, so that a fault in one cannot hold up outcomes.
        self._wakeups.needs_followups = False
        connections.expire_all()

    def on_hints(self, hints: Hints) -> None:
        self._claimer.on_hints(hints, monotonic())

    def step(self) -> float:
        now = monotonic()
        has_unstarted = self._collect(now)
        if self._breaker_attempts:
            self._report_to_breaker()
        if has_unstarted:
            # Released jobs are stored first, or a claim in the same call would take younger ones.
            self._after_save(self._save(self._wakeups.due(now)))
        if now >= self._audit_at:
            self._audit(now)
        if self._fair_lanes.charged:
            self._fair_lanes.charge_running((slot.claim for slot in self._pool.slots), now)
        division, limit = self._claimer.plan(self._room(), now)
        due = self._wakeups.due(now)
        if division.ranges or division.keys or (limit and due.keys):
            admitted = self._claim(division, limit, due)
        else:
            self._pool.wake_threads()
            admitted = self._save(due) if any(due) or now >= self._in_flight.save_at else None
        self._after_save(admitted)
        if progress.changed and now >= self._progress_at:
            self._progress_at = now + PUBLISH_EVERY
            progress.publish(partial(processes.report_progress, self.session, self.process))
        self.shared.held = len(self._in_flight)
        self.shared.idle = not (self._in_flight or self._cursors)
        return self._delay(monotonic())

    def _collect(self, now: float) -> bool:
        """Take the pool's reports. True if any job came back without having started."""
        self._pool.release_if_late(math.inf if self.shared.draining or self.shared.quiet else now)
        if not (reports := self._pool.collect()):
            return False
        if breaker := self.config.settings.breaker:
            self._breaker_attempts += breaker_input.attempts(breaker, reports)
        self._claimer.unfinished -= len(reports)
        self._in_flight.finish(reports)
        if self._fair_lanes.charged:
            self._fair_lanes.settle(reports)
        if (claim := reports[-1].claim).dependencies:
            # The next link of a chain is likely to come here, and can be claimed as it is released.
            self._claimer.expect(claim.queue, claim.position, now)
        # The jobs may have enqueued others.
        self._claimer.scan_timer.want(now)
        spans = [
            outcome.finished - outcome.started
            for _, outcome, _, _, _ in reports
            if outcome.finished is not None and outcome.started is not None
        ]
        if spans:
            self._prefetch.observe(len(spans), sum(spans) / 1e6)
            jobs, attempts = of_jobs(reports), len(spans)
            if jobs is not reports:
                attempts = sum(job.outcome.finished is not None for job in jobs)
                # However quick its calls, a worker reserves no more items than it would jobs.
                self._prefetch.limit(2 * MOST_JOBS_PER_CLAIM * len(reports) // len(jobs))
            self.shared.attempts += attempts
            if raised := [outcome for _, outcome, error, _, _ in jobs if error is not None]:
                self.shared.failures += sum(bool(getattr(one, "failure", None)) for one in raised)
        if len(spans) < len(reports):
            self._prefetch.handed_back(sum(map(is_handed_back, reports)))
            if unused := rate_starts.unused(reports):
                waking.return_starts(self.session, unused)
        self._gc_allowance.fit(self._prefetch.reserve)
        return len(spans) < len(reports)

    def _report_to_breaker(self) -> None:
        breaker = self.config.settings.breaker
        assert breaker is not None
        if any(attempt.failed for attempt in self._breaker_attempts):
            # Prefetching stops, so that few jobs are already claimed if the breaker opens.
            self._prefetch.limit(0)
        changes = breakers.record(self.session, breaker, self._breaker_attempts)
        self._breaker_attempts = []
        for change in changes:
            self._pool.release_if_late(math.inf)
            self._claimer.scan_timer.want(0)
            self._signal_thread.submit([partial(breaker_input.announce, breaker.per, change)])

    def _save(self, due: Due) -> waking.AdmitResult | None:
        """Store outcomes, run follow-ups and wake waiting jobs, without claiming."""
        calls = [followups.REQUEST] if due.followups else []
        calls += [waking.request(due.keys)] if due.keys else []
        replies = self._in_flight.save(*calls, waking=due)
        self._followups = followups.Round.of(replies[0]) if due.followups else None
        return waking.receive(replies[-1]) if due.keys else None

    def _after_save(self, admitted: waking.AdmitResult | None) -> None:
        """Pass on the hints and signals of the last round trip, once its jobs have started."""
        if admitted:
            self._cursors.add_hints(admitted.hints)
            admitted.hints.add("", None, self._wakeups.set_alarms(admitted.alarms, monotonic()))
            if admitted.discarded:
                self._signal_thread.announce_dropped("discarded", admitted.discarded)
        self._cursors.add_hints(self._in_flight.account())
        if admitted:
            hints.send(self.session, admitted.hints)
        if done := self._followups:
            self._followups = None
            self._after_followups(done)

    def _after_followups(self, done: followups.Round) -> None:
        self._cursors.add_hints(done.hints)
        if done.next_in <= followups.PROMPT and not self.shared.draining:
            self._wakeups.follow_up_at(monotonic() + done.next_in)
        elif done.next_in < math.inf:
            done.hints.merge(Hints.of_followups())
        if done.has_signals:
            self._signal_thread.submit([lambda: done.announce(Caller())])
        hints.send(self.session, done.hints)

    def _audit(self, now: float) -> None:
        """Release the jobs of claims whose reply was lost. Those may commit after a reconnect."""
        jobs = processes.running_jobs(
            self.session, self.process, now - self._audited_at + 2 * self._lease
        )
        self._audited_at, self._audit_at = now, now + self._lease
        if strays := self._in_flight.hand_back_strays(jobs):
            logger.warning("Handing back %s jobs whose claim never reached this worker.", strays)

    def _room(self) -> int:
        """How many jobs are worth claiming now."""
        if self.shared.draining or self.shared.quiet:
            return 0
        has_enough = len(self._pool.reserved) > self._prefetch.low_mark
        if has_enough or self._signal_thread.backlog > _MOST_UNANNOUNCED:
            return 0
        room = self._claimer.capacity()
        if self._max_jobs is None:
            return room
        left = self._max_jobs - self.shared.attempts - self._claimer.unfinished
        # Reserved jobs would go back at the drain, so the limit counts once all have started.
        self.shared.reached_max_jobs = left <= 0 and not self._pool.reserved
        return min(room, left)

    def _claim(self, division: Division, limit: int, due: Due) -> waking.AdmitResult | None:
        """Store outcomes, run follow-ups and claim jobs, all in one round trip."""
        sent_at = monotonic()
        followup_calls = [followups.REQUEST] if due.followups else []
        request = self._claimer.request(division, limit, due.keys, self._wakeups.queues)
        self.session.once_sent = self._pool.wake_threads
        replies = self._in_flight.save(*followup_calls, request, waking=due)
        result = claims.receive(self.process, replies[-1])
        if followup_calls:
            claimed = {claim.id for claim in result.claims} if result and replies[0] else ()
            self._followups = followups.Round.of(replies[0], claimed)
        now = monotonic()
        if result is None:
            self._claimer.wait_for_registration(now)
            self._wakeups.free(due.keys)
            return None
        self._in_flight.take(result.claims)
        # A reply that lay unread for long may be for jobs that have since been rescued.
        start_by = min(now + PATIENCE, sent_at + self._lease * 0.75)
        within = result.admit_result.start_within if result.admit_result else math.inf
        self._pool.submit(result.claims, start_by, sent_at + within)
        self._claimer.record(division, limit, result, now)
        return result.admit_result

    def _delay(self, now: float) -> float:
        if self._pool.wake_when(self._prefetch.low_mark):
            return 0
        self._pool.wake_threads()
        wake = min(self._audit_at, self._in_flight.save_at, self._wakeups.due_at)
        if progress.changed:
            wake = min(wake, self._progress_at)
        if self._pool.reserved:
            wake = min(wake, now + _SAVE_EVERY)
        if self._room() > 0:
            wake = min(wake, self._claimer.next_at(now))
        else:
            wake = min(wake, self._claimer.pass_on_at)
        return wake - now
