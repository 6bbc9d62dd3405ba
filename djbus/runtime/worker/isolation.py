"""A job that was caught in two crashes runs in a process of its own.

If that process crashes too, the job is the killer and its neighbours go free. The worker keeps
the claim and lends a thread to wait; the solo process stores the outcome itself. It sends
its progress to the worker, since only the holder of the claim may store that.
"""

import json
import logging
import os
import pickle
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

import psycopg

from djbus.db.session import Session
from djbus.exceptions import WorkerLost
from djbus.runtime import admin_mail
from djbus.runtime.cleanup.connections import ThreadConnections, install_hooks
from djbus.runtime.process import journal, recovery
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.child_loop import ChildLoop
from djbus.runtime.process.deadlines import LONGEST_START, StartupDeadline, StuckJobs
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.process.spawn import Child, ChildConfig
from djbus.runtime.worker.in_flight import InFlight
from djbus.runtime.worker.log_queue import LogQueue
from djbus.runtime.worker.thread_pool import unstarted
from djbus.store.claims import Claim
from djbus.store.fleet import task_sessions
from djbus.store.fleet.processes import RunningJob
from djbus.store.outcomes import LOCK_RETRY
from djbus.tasks.execution import reports, retry_policy
from djbus.tasks.execution.executor import Executor
from djbus.tasks.execution.progress import PUBLISH_EVERY, progress
from djbus.tasks.execution.reports import Report
from djbus.tasks.logs.capture import capture
from djbus.tasks.logs.recording import STORE_AFTER

logger = logging.getLogger("djbus")

_RETRY_LAUNCH = 5.0
_RETRY_TURN = 2.0
_turn_lock = threading.Lock()


def run_alone(config: ChildConfig, claim: Claim, slot: JobSlot) -> Report:
    if len(claim.members or ()) > 1:
        return unstarted(claim, chunk_most=1)
    needs_turn = claim.crashes >= retry_policy.CRASHES_BEFORE_SOLITUDE
    with ExitStack() as held:
        if needs_turn and not _take_turn(config.host_lock, held):
            return unstarted(claim, _RETRY_TURN)
        return _run_in_own_process(config, claim, slot)


def _take_turn(descriptor: int, held: ExitStack) -> bool:
    """Let one repeat suspect run on a host at a time, so that a host's crash blames one job.

    The file's lock excludes other workers, but cannot tell this one's threads apart.
    """
    if not _turn_lock.acquire(blocking=False):
        return False
    held.callback(_turn_lock.release)
    try:
        os.lockf(descriptor, os.F_TLOCK, 0)
    except (BlockingIOError, PermissionError):
        return False
    held.callback(os.lockf, descriptor, os.F_ULOCK, 0)
    return True


def _run_in_own_process(config: ChildConfig, claim: Claim, slot: JobSlot) -> Report:
    logger.warning(
        "Job %s %s was caught in %s crashes, so it runs in a process of its own.",
        claim.id,
        claim.task,
        claim.crashes,
    )
    postponed = unstarted(claim, _RETRY_LAUNCH)
    try:
        child = Child(config, "solo")
    except OSError as error:
        message = "No process could be started for job %s: %s"
        logger.error(message, claim.id, error, extra=admin_mail.WANTED)
        return postponed
    deadline = StartupDeadline(child.name, child.shared, time.monotonic())
    with child.channel.socket as channel:
        try:
            # A large claim fills the socket until the child has started and reads it.
            channel.settimeout(LONGEST_START)
            channel.sendall(pickle.dumps(claim))
        except OSError:
            child.kill()
        stack = _supervise(child, claim, slot, deadline, config.settings.grace)
    finished = journal.recover(child.journal).get(claim[:2])
    child.close()

    if not child.shared.ready:
        how = deadline.complaint or f"{child.how_it_ended()} as it started"
        logger.error("The process for job %s %s.", claim.id, how, extra=admin_mail.WANTED)
        return postponed
    if child.shared.idle:
        return Report(claim, postponed.outcome, settled=True)
    if finished:
        failure = getattr(finished, "failure", None)
        return Report(claim, finished, failure and recovery.stand_in(failure), has_receivers=True)
    facts = (claim.attempt, claim.crashes, claim.max_attempts, False, claim.overrides)
    job = RunningJob(claim.id, claim.number, claim.task, *facts, claim.queue, facts=claim.facts)
    if stack is not None:
        stuck_jobs = StuckJobs(child.shared, config.settings.grace)
        timed_out = stuck_jobs.timeouts({claim.id: stack}, time.monotonic())
        setback = ChildExit(child.name, timed_out=timed_out).setback_for(job, config.revision)
        cause: Exception | None = timed_out.get(claim.id)
    else:
        child.kill_orphans()
        setback = retry_policy.after_own_crash(job, f"Process {child.name} {child.how_it_ended()}")
        cause = WorkerLost(setback.failure and setback.failure.message)
    setback = setback._replace(finished=int((time.monotonic() - claim.receipt.received) * 1e6))
    report = Report(claim, setback, cause, has_receivers=cause is not None)
    reports.log(report)
    return report


def _supervise(
    child: Child, claim: Claim, slot: JobSlot, deadline: StartupDeadline, grace: float
) -> str | None:
    """Watch the solo process until it ends. Gives the job's stack if it was killed as stuck."""
    shared, stuck_jobs, stack = slot.shared, StuckJobs(child.shared, grace), None
    shared.running[slot.index] = -claim.id
    for _ in _relay_progress(child, str(claim.id)):
        child.shared.stopping = shared.stopping
        if shared.cancelled[slot.index] == claim.id:
            child.shared.cancelled[0] = claim.id
        if stuck_jobs.find(time.monotonic()):
            stack = child.stacks().by_job.get(claim.id, "")
            child.kill()
        elif deadline.has_passed(time.monotonic()):
            child.kill()
    child.process.wait()
    shared.running[slot.index] = shared.cancelled[slot.index] = 0
    return stack


def _relay_progress(child: Child, job: str) -> Iterator[None]:
    """Take in the job's progress, and yield now and then until the child ends.

    The child is polled, since a fork of the task may keep the socket open after it has ended.
    """
    channel, unread = child.channel.socket, b""
    channel.settimeout(PUBLISH_EVERY / 2)
    with suppress(OSError):
        while child.process.poll() is None:
            yield
            with suppress(TimeoutError):
                if not (data := channel.recv(2**16)):
                    break
                *lines, unread = (unread + data).split(b"\n")
                if lines:
                    progress.adopt(job, json.loads(lines[-1]))
    progress.forget(job)


class Solo(ChildLoop):
    """The process that `run_alone` starts. It finishes its job whatever signal comes."""

    def start(self) -> None:
        with self.channel.socket.makefile("rb") as stream:
            claim: Claim = pickle.load(stream)
        threading.Thread(target=self._end_with_parent, daemon=True).start()
        threading.Thread(target=self._keep_sending_progress, name="progress", daemon=True).start()
        threading.Thread(target=self._keep_storing_log, name="log", daemon=True).start()
        self._in_flight = InFlight(
            self.session, self.config.revision, SignalThread(self.waker.wake)
        )
        self._in_flight.take([claim])
        outcomes = journal.Journal(self.config.journal)
        install_hooks()
        task_sessions.adopt(self.config.schema, claim.receipt.process)
        capture.start()
        self.monitor.slots = [slot := JobSlot(self.shared, 0)]
        slot.attach({ThreadConnections()})
        self.shared.ready, self.shared.running[0] = True, claim.id
        [report] = reports.of_jobs([Executor(self.config.settings.lease).run(claim, slot)])
        if report.settled is None:
            outcomes.record(report.outcome)
        self._in_flight.finish([report])
        self.shared.running[0] = 0

    def step(self) -> float:
        # The worker that waits for this process wakes the jobs that wait on this job's keys.
        self._in_flight.save()
        self._in_flight.account()
        return LOCK_RETRY

    def is_finished(self) -> bool:
        self.shared.idle = finished = not self._in_flight
        return finished

    def _end_with_parent(self) -> None:
        self.channel.socket.recv(1)
        os._exit(1)

    def _keep_sending_progress(self) -> None:
        with suppress(OSError):
            while True:
                time.sleep(PUBLISH_EVERY)
                if progress.changed:
                    progress.publish(self._send_progress)

    def _keep_storing_log(self) -> None:
        """The job has the main thread, and is likely to crash before the loop gets that."""
        queue, session = LogQueue(), Session(self.config.role, self.config.schema)
        while True:
            time.sleep(STORE_AFTER / 2)
            with suppress(psycopg.Error):
                queue.store(session)

    def _send_progress(self, by_job: Mapping[str, object]) -> None:
        self.channel.socket.sendall(f"{json.dumps(by_job)}\n".encode())
