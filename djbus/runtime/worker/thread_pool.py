"""A worker's task threads, and the reserved jobs that wait for them."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from time import monotonic
from typing import NoReturn

from djbus.runtime.process.connections import ThreadConnections
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState
from djbus.runtime.process.waker import Waker
from djbus.store.claims import Claim
from djbus.store.outcomes import Setback
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import CRASHES_BEFORE_ISOLATION

logger = logging.getLogger("djbus")

Runner = Callable[[Claim, JobSlot], Report]

_MANY = 100


def unstarted(claim: Claim) -> Report:
    return Report(claim, Setback(claim.id, claim.number, "unstarted"))


def give_up() -> NoReturn:
    """The job would be held for ever. A crash is something that the supervisor can mend."""
    logger.exception("A worker failed outside a task, so it ends.")
    os._exit(70)


class ThreadPool:
    """Jobs pass through deques, so that a thread with work waiting takes no lock."""

    def __init__(
        self, board: SharedState, bell: Waker, executor: Executor, run_alone: Runner
    ) -> None:
        self._board, self._bell, self._executor, self._run_alone = board, bell, executor, run_alone
        self.seats = [JobSlot(board, slot) for slot in range(len(board.running))]
        # Each job with the time by which it must have started.
        self.reserved: deque[tuple[Claim, float]] = deque()
        self._done: deque[Report] = deque()
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._ring_at = -1
        # Reserved jobs that no thread has been told of.
        self._untold = 0

    def start(self) -> None:
        for seat in self.seats:
            name = f"djbus-{seat.slot + 1}"
            threading.Thread(target=self._serve, args=(seat,), name=name, daemon=True).start()

    def give(self, claims: Sequence[Claim], start_by: float) -> None:
        """Idle threads start on many jobs only at `rouse`, if outcomes wait to be stored.

        They would keep the GIL from the caller, and with it the database from its next message.
        """
        self.reserved.extend([(claim, start_by) for claim in claims])
        self._untold += len(claims)
        if len(claims) < _MANY or not self._done:
            self.rouse()

    def rouse(self) -> None:
        jobs, self._untold = self._untold, 0
        self._rouse(jobs)

    def recall(self, late_at: float) -> None:
        """If a reserved job should have started by then, give up all, so none overtakes it."""
        with suppress(IndexError):
            is_late = self.reserved[0][1] < late_at
            while is_late:
                self._done.append(unstarted(self.reserved.popleft()[0]))

    def collect(self) -> list[Report]:
        self._ring_at = -1
        take = self._done.popleft
        return [take() for _ in range(len(self._done))]

    def ring_when(self, reserved: int) -> bool:
        """Ring once a job is done and at most that many are reserved. True if that is now."""
        self._ring_at = reserved
        return bool(self._done) and len(self.reserved) <= reserved

    def _rouse(self, jobs: int) -> None:
        for _ in range(min(jobs, len(self.seats) - self._wake_ups.qsize())):
            self._wake_ups.put(None)

    def _hand_in(self, report: Report) -> None:
        self._done.append(report)
        if len(self.reserved) <= self._ring_at:
            self._ring_at = -1
            self._bell.ring()

    def _serve(self, seat: JobSlot) -> None:
        try:
            self._work(seat)
        except BaseException:  # noqa: BLE001
            give_up()

    def _work(self, seat: JobSlot) -> None:
        seat.take({connections := ThreadConnections()})
        reserved, running, slot = self.reserved, self._board.running, seat.slot
        while True:
            try:
                claim, start_by = reserved.popleft()
            except IndexError:
                claim = report = None  # type: ignore[assignment]
                self._wake_ups.get()
                continue
            if monotonic() > start_by or self._board.draining:
                self.recall(float("inf"))
                report = unstarted(claim)
            elif claim.crashes >= CRASHES_BEFORE_ISOLATION:
                report = self._run_alone(claim, seat)
            else:
                running[slot] = claim.id
                report = self._executor.run(claim, seat)
                running[slot] = 0
                if connections.kept:
                    connections.release(claim.id)
            self._hand_in(report)
