"""Running jobs: a worker's task threads, and the reserved (claimed) jobs that wait for them."""

import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import repeat
from queue import SimpleQueue
from time import monotonic
from typing import NoReturn

from djbus.runtime.cleanup.connections import ThreadConnections
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.journal import Journal
from djbus.runtime.process.shared_state import SharedState
from djbus.runtime.process.sockets import Waker
from djbus.runtime.worker.main_thread import SignalState
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.job_context import Contexts
from djbus.tasks.execution.reports import ChunkReport, Report
from djbus.tasks.execution.retry_policy import CRASHES_BEFORE_ISOLATION
from djbus.tasks.serialization.errors import release_locals

logger = logging.getLogger("djbus")

Runner = Callable[[Claim, JobSlot], Report]

_MANY = 100


def unstarted(claim: Claim, delay: float = 0, chunk_most: int | None = None) -> Report:
    setback = Setback(claim.id, claim.number, "unstarted", delay, chunk_most=chunk_most)
    if not claim.members:
        return Report(claim, setback)
    items = [unstarted(item, delay, chunk_most) for item in claim.members]
    return ChunkReport.of(Report(claim, setback), items)


def is_handed_back(report: Report) -> bool:
    return isinstance(report.outcome, Setback) and report.outcome.is_hand_back


def crash_worker() -> NoReturn:
    """End the process, so that the supervisor gives back a job that would be held for ever."""
    logger.exception("A worker failed outside a task, so it ends.")
    os._exit(70)


class ThreadPool:
    """Jobs pass through deques, so that a thread with work waiting takes no lock."""

    # The worker sets this before the pool starts.
    journal: Journal

    def __init__(
        self, shared: SharedState, waker: Waker, executor: Executor, run_alone: Runner
    ) -> None:
        self._shared, self._waker = shared, waker
        self._executor, self._run_alone = executor, run_alone
        self.slots = [JobSlot(shared, index) for index in range(len(shared.running))]
        # Each job with the time by which it must have started.
        self.reserved: deque[tuple[Claim, float]] = deque()
        self._done: deque[Report] = deque()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._wake_at = -1
        # The reserved jobs for which no thread has been woken yet.
        self._unwoken = 0
        # The jobs that were submitted, and whose reports are yet to be collected.
        self._unfinished = 0
        self._is_stopped = False

    def start(self) -> None:
        for slot in self.slots:
            name = f"djbus-{slot.index + 1}"
            threading.Thread(target=self._serve, args=(slot,), name=name, daemon=True).start()

    def serve_on_main_thread(self, signals: SignalState) -> None:
        """In place of `start`, for a pool of one slot. It returns after `stop`."""
        self._serve(self.slots[0], signals)

    def stop(self) -> None:
        self._is_stopped = True
        self._wakeups.put(None)

    def submit(self, claims: Sequence[Claim], start_by: float, queued_by: float = math.inf) -> None:
        """Reserve these jobs. If they are many and outcomes wait, leave `wake_threads` for later.

        Busy threads would keep the GIL from the caller, and so delay its next database call.
        Those that find no idle thread must also start by `queued_by`.
        """
        idle = len(claims)
        if queued_by < start_by:
            idle = max(len(self.slots) - self._unfinished, 0)
        self.reserved.extend(zip(claims[:idle], repeat(start_by)))
        self.reserved.extend(zip(claims[idle:], repeat(queued_by)))
        self._unfinished += len(claims)
        self._unwoken += len(claims)
        if len(claims) < _MANY or not self._done:
            self.wake_threads()

    def wake_threads(self) -> None:
        jobs, self._unwoken = self._unwoken, 0
        self._wake_threads(jobs)

    def release_if_late(self, late_at: float) -> None:
        """If a reserved job was to start before `late_at`, release all, so none overtakes it."""
        with suppress(IndexError):
            is_late = self.reserved[0][1] < late_at
            while is_late:
                self._done.append(unstarted(self.reserved.popleft()[0]))

    def collect(self) -> list[Report]:
        self._wake_at = -1
        take = self._done.popleft
        reports = [take() for _ in range(len(self._done))]
        self._unfinished -= len(reports)
        return reports

    def wake_when(self, reserved: int) -> bool:
        """Wake the loop once a job is done and at most that many are reserved. True if already."""
        self._wake_at = reserved
        return bool(self._done) and len(self.reserved) <= reserved

    def _wake_threads(self, jobs: int) -> None:
        for _ in range(min(jobs, len(self.slots) - self._wakeups.qsize())):
            self._wakeups.put(None)

    def _record(self, report: Report) -> None:
        """Call this before the job stops counting as running, so that no crash falls between."""
        if type(report) is ChunkReport:
            self.journal.record_items(report)
        elif report.settled is None:
            self.journal.record(report.outcome)
        if self.journal.has_failed:
            self._shared.journal_failed = True

    def _finish(self, report: Report) -> None:
        self._done.append(report)
        if len(self.reserved) <= self._wake_at:
            self._wake_at = -1
            self._waker.wake()

    def _serve(self, slot: JobSlot, signals: SignalState | None = None) -> None:
        try:
            self._work(slot, signals)
        except BaseException:  # noqa: BLE001
            crash_worker()

    def _work(self, slot: JobSlot, signals: SignalState | None) -> None:
        slot.attach({connections := ThreadConnections()})
        reserved, running, index = self.reserved, self._shared.running, slot.index
        new_context = Contexts.of_this_thread().new
        while True:
            try:
                claim, start_by = reserved.popleft()
            except IndexError:
                claim = report = None  # type: ignore[assignment]
                self._wakeups.get()
                if self._is_stopped:
                    return
                continue
            if monotonic() > start_by or self._shared.draining:
                self.release_if_late(float("inf"))
                report = unstarted(claim)
            elif claim.crashes >= CRASHES_BEFORE_ISOLATION:
                self._record(report := self._run_alone(claim, slot))
            else:
                running[index] = claim.id
                report = new_context().run(self._executor.run, claim, slot)
                if signals:
                    signals.restore()
                self._record(report)
                running[index] = 0
                if report.error is not None:
                    new_context().run(release_locals, report.error)
                connections.release(claim.id)
            self._finish(report)
