"""A job that was caught in two crashes runs in a process of its own.

If that process crashes too, the job is the killer and its neighbours go free. The worker keeps
the claim and lends a thread to wait; the solo process stores the outcome itself.
"""

import logging
import os
import pickle
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from djbus.exceptions import WorkerLost
from djbus.runtime.process import startup_deadline
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.child_loop import ChildLoop
from djbus.runtime.process.connections import ThreadConnections, look_after_connections
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.process.spawn import Child, ChildConfig
from djbus.runtime.process.stuck_jobs import StuckJobs
from djbus.runtime.worker import solo_progress
from djbus.runtime.worker.in_flight import LOCK_RETRY, InFlight
from djbus.store.claims import Claim
from djbus.store.hints import Hints
from djbus.store.outcomes import Setback
from djbus.store.processes import Held
from djbus.tasks.execution import reports, retry_policy
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.reports import Report

logger = logging.getLogger("djbus")

_LENGTH = struct.Struct("!Q")
_RETRY_LAUNCH = 5.0
_RETRY_TURN = 2.0
_turn = threading.Lock()


def run_alone(orders: ChildConfig, claim: Claim, seat: JobSlot) -> Report:
    if claim.crashes < retry_policy.CRASHES_BEFORE_SOLITUDE:
        return _run_in_own_process(orders, claim, seat)
    with _turn_on_this_host(orders.host_lock) as has_turn:
        if has_turn:
            return _run_in_own_process(orders, claim, seat)
    return Report(claim, Setback(claim.id, claim.number, "unstarted", _RETRY_TURN))


@contextmanager
def _turn_on_this_host(descriptor: int) -> Iterator[bool]:
    """The file's lock excludes other workers, but cannot tell this one's threads apart."""
    with ExitStack() as held:
        if has_turn := _turn.acquire(blocking=False):
            held.callback(_turn.release)
            try:
                if hasattr(os, "lockf"):
                    os.lockf(descriptor, os.F_TLOCK, 0)
                    held.callback(os.lockf, descriptor, os.F_ULOCK, 0)
            except (BlockingIOError, PermissionError):
                has_turn = False
        yield has_turn


def _run_in_own_process(orders: ChildConfig, claim: Claim, seat: JobSlot) -> Report:
    logger.warning(
        "Job %s %s was caught in %s crashes, so it runs in a process of its own.",
        claim.id,
        claim.task,
        claim.crashes,
    )
    put_off = Report(claim, Setback(claim.id, claim.number, "unstarted", _RETRY_LAUNCH))
    try:
        child = Child(orders, "solo")
    except OSError as error:
        logger.error("No process could be started for job %s: %s", claim.id, error)
        return put_off
    clock = startup_deadline.StartupDeadline(child.name, child.board)
    with child.channel.socket as channel:
        packed = pickle.dumps(claim)
        try:
            # A large claim fills the socket until the child has started and reads it.
            channel.settimeout(startup_deadline.LONGEST_START)
            channel.sendall(_LENGTH.pack(len(packed)) + packed)
        except OSError:
            child.kill()
        where = _attend(child, claim, seat, clock, orders.settings.grace)
    child.close()

    if not child.board.ready:
        how = clock.verdict or f"{child.how_it_ended()} as it started"
        logger.error("The process for job %s %s.", claim.id, how)
        return put_off
    if child.board.idle:
        return Report(claim, put_off.outcome, settled=True)
    facts = (claim.attempt, claim.crashes, claim.max_attempts, False, claim.overrides)
    job = Held(claim.id, claim.number, claim.task, *facts, facts=claim.facts)
    if where is not None:
        late = StuckJobs(child.board, orders.settings.grace).timeouts({claim.id: where})
        setback = ChildExit(child.name, late=late).verdict(job, orders.revision)
        cause: Exception | None = late.get(claim.id)
    else:
        child.leftovers.kill(child.name)
        setback = retry_policy.after_own_crash(job, f"Process {child.name} {child.how_it_ended()}")
        cause = WorkerLost(setback.failure and setback.failure.message)
    setback = setback._replace(finished=int((time.monotonic() - claim.receipt.received) * 1e6))
    report = Report(claim, setback, cause, heard=cause is not None)
    reports.log(report)
    return report


def _attend(
    child: Child, claim: Claim, seat: JobSlot, clock: startup_deadline.StartupDeadline, grace: float
) -> str | None:
    """Be its supervisor until it ends. Gives its stack if it had to be ended for not stopping."""
    board, overtime, where = seat.board, StuckJobs(child.board, grace), None
    board.running[seat.slot] = -claim.id
    for _ in solo_progress.relay(child, str(claim.id)):
        child.board.stopping = board.stopping
        if board.cancelled[seat.slot] == claim.id:
            child.board.cancelled[0] = claim.id
        if overtime.stuck():
            where = child.stacks().by_job.get(claim.id, "")
            child.kill()
        elif clock.has_run_out():
            child.kill()
    child.process.wait()
    board.running[seat.slot] = board.cancelled[seat.slot] = 0
    return where


class Solo(ChildLoop):
    """The process that `run_alone` starts. It finishes its job whatever signal comes."""

    def start(self) -> None:
        with self.channel.socket.makefile("rb") as stream:
            (length,) = _LENGTH.unpack(stream.read(_LENGTH.size))
            claim: Claim = pickle.loads(stream.read(length))
        threading.Thread(target=_end_with_parent, args=(self.channel.socket,), daemon=True).start()
        solo_progress.start_sending(self.channel.socket)
        self._holdings = InFlight(self.session, self.orders.revision, SignalThread(self.bell.ring))
        self._holdings.take([claim])
        look_after_connections()
        self.warden.seats = [seat := JobSlot(self.board, 0)]
        seat.take({ThreadConnections()})
        self.board.ready, self.board.running[0] = True, claim.id
        self._holdings.finish([Executor(self.orders.settings.lease).run(claim, seat)])
        self.board.running[0] = 0

    def step(self) -> float:
        # Its keys are woken by the worker that waits for this process.
        self._holdings.save()
        self._holdings.account()
        return LOCK_RETRY

    def is_finished(self) -> bool:
        self.board.idle = finished = not self._holdings
        return finished

    def hear(self, hints: Hints) -> None:
        """It claims nothing, so no hint concerns it."""


def _end_with_parent(channel: socket.socket) -> None:
    channel.recv(1)
    os._exit(1)
