"""The supervisor's thread for the database.

It renews the leases of the host's processes, gives back the jobs of children that have ended, and
fetches operators' commands. The supervisor runs no task code, so a task that holds the GIL costs
its worker no lease.
"""

import logging
import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import psutil
from django.dispatch import Signal

from djbus.db.caller import Caller
from djbus.db.loop import Loop
from djbus.db.session import Session
from djbus.runtime import manifest
from djbus.runtime.cleanup import connections
from djbus.runtime.process import journal, recovery, refusals, rescue
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.shared_state import SharedState
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.process.spawn import Child, ChildConfig
from djbus.runtime.supervisor.rota import Rota
from djbus.store import hints
from djbus.store.fleet import declarations, peers, processes
from djbus.store.fleet.processes import Registration
from djbus.store.outcomes import LOCK_RETRY
from djbus.tasks.reporting import job_signals

logger = logging.getLogger("djbus")

# A host fetches commands this often while a job runs; otherwise at each beat, and when notified.
_COMMANDS_EVERY = 0.4
# Two beats that are closer than this would give a meaningless rate.
_SHORTEST_SPAN = 0.4


class Heartbeat(Loop):
    name = "supervisor"

    def __init__(
        self, config: ChildConfig, name: str, after_step: Callable[[Session], float] | None
    ) -> None:
        self._supervisor = name
        self.rota = Rota(name)
        self._session = Session("supervisor", config.schema)
        self._lease = config.settings.lease
        self._revision = config.revision
        self._declared = config.declared
        self._manifest = processes.process_name(os.getpid(), processes.new_nonce())
        self._withdrawn = False
        self._after_step = after_step
        self._lock = threading.Lock()
        self._wake = threading.Event()
        # An ended process stays registered until its jobs are given back. Otherwise a scheduler's
        # rescue would blame them all for a crash.
        self._registrations: dict[str, Registration] = {}
        self._stats: dict[str, ProcessStats] = {}
        self._exits: list[ChildExit] = []
        # By process, when to try again at an outcome that PostgreSQL has refused.
        self._settle_at: dict[str, float] = {}
        # A process that has ended keeps its row until its slot has another, so that an operator
        # sees the vacancy, and an order to be quiet passes on.
        self._ended: set[str] = set()
        self._gone: list[str] = []
        self._registered: set[str] = set()
        self._beat_at = self._fetched_at = 0.0
        self._closed = False
        self._children: dict[str, Child | None] = {}
        # The signal thread reads jobs through Django, and must outlast an outage.
        connections.install_hooks()
        self._signal_thread = SignalThread(self._wake.set)
        # By process, "quiet" or "stop". The supervisor's loop carries them out.
        self.commands: dict[str, str] = {}
        self.quiet_slots: set[str] = set()
        # When its last step ended, and when one last succeeded.
        self.stepped_at, self.succeeded_at = monotonic(), -math.inf

    @property
    def is_settled(self) -> bool:
        return not self._exits

    @property
    def reaches_database(self) -> bool:
        """The loop steps several times a second, so a longer silence is a query that hangs."""
        return monotonic() - self.succeeded_at < max(self._lease / 4, 1)

    def announce(self, signal: Signal, process: str, **facts: Any) -> None:
        if signal.receivers:
            send = partial(job_signals.send_about, process, signal, process=process, **facts)
            self._signal_thread.submit([send])

    def check_commands_now(self) -> None:
        self._fetched_at = 0
        self._wake.set()

    def register(self, registration: Registration, child: Child | None = None) -> None:
        shared = child.shared if child and registration.role == "worker" else None
        with self._lock:
            self._children[registration.id] = child
            self._stats[registration.id] = ProcessStats(shared)
            self._registrations[registration.id] = registration
            self._beat_now()

    def update(self, process: str, **facts: Any) -> None:
        with self._lock:
            # A child that crashes in a drain may have lost its row already.
            if registration := self._registrations.get(process):
                self._registrations[process] = replace(registration, **facts)
                self._beat_now()

    def record_exit(self, child_exit: ChildExit) -> None:
        with self._lock:
            self._exits.append(child_exit)
            del self._children[child_exit.process]
            self._beat_now()

    def abandon(self) -> None:
        self._closed = True
        self._wake.set()

    def run(self) -> None:
        super().run()
        self._session.close()

    def is_finished(self) -> bool:
        return self._closed or not (
            self._registrations or self._gone or self._signal_thread.backlog
        )

    def pause(self, seconds: float) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def on_failed_step(self) -> None:
        self._beat_at = 0

    def stepped(self, *, failed: bool) -> None:
        self.stepped_at = monotonic()
        self.succeeded_at = -math.inf if failed else self.stepped_at

    def step(self) -> float:
        self._beat()
        # Commands come first, since a locked table or a full disk may fail the rest of the step.
        self._fetch_commands()
        for child_exit in list(self._exits):
            if self._settle(child_exit):
                with self._lock:
                    self._exits.remove(child_exit)
                    self._ended.add(child_exit.process)
                    self._beat_at = 0
        delay = LOCK_RETRY if self._exits else _COMMANDS_EVERY
        if self._after_step:
            delay = min(delay, self._after_step(self._session))
        return min(delay, self._beat_at - monotonic())

    def _beat_now(self) -> None:
        self._beat_at = 0
        self._wake.set()

    def _beat(self) -> None:
        with self._lock:
            if monotonic() < self._beat_at:
                return
            self._beat_at = monotonic() + self._lease / 4
            known = self._registrations.values()
            serving = any(one.role == "supervisor" and not one.draining for one in known)
            for process in self._ended.difference(self._newest().values() if serving else ()):
                del self._registrations[process], self._stats[process]
                self._ended.remove(process)
                self._gone.append(process)
            registrations = [self._report(one) for one in known]
        # The manifest goes first, so that no worker claims before its declarations are in force.
        self._declare(serving=serving)
        beat = processes.beating(registrations, self._lease, self._gone)
        written, found = self._session.run(beat, peers.REQUEST)
        new = {process for (process,) in written}
        if new & self._registered:
            logger.warning("This host was written off after a silence, and has registered anew.")
        self._registered, self._gone = {process.id for process in registrations}, []
        if new:
            self._fetched_at = 0
        self._follow(peers.receive(found), serving=serving)

    def _follow(self, found: list[peers.Peer], *, serving: bool) -> None:
        if not serving and self.rota.is_relied_on:
            # The others would otherwise leave work to this host until their next heartbeats.
            hints.send_now(self._session, hints.Hints(unable={self._supervisor}))
        self.rota.follow(found)

    def _newest(self) -> dict[str, str]:
        """By slot, the last process to have filled it."""
        return {one.slot: one.id for one in self._registrations.values()}

    def _report(self, one: Registration) -> Registration:
        one = replace(one, quiet=one.slot in self.quiet_slots)
        return self._stats[one.id].add_to(one) if one.id in self._children else one

    def _declare(self, *, serving: bool) -> None:
        if serving and not declarations.renew(self._session, self._manifest, self._lease):
            manifest.declare(
                self._session, self._manifest, self._revision, self._lease, self._declared
            )
        elif not serving and not self._withdrawn:
            manifest.withdraw(self._session, self._manifest, self._revision)
            self._withdrawn = True

    def _fetch_commands(self) -> None:
        with self._lock:
            children, newest = dict(self._children), self._newest()
        is_busy = any(child.shared.is_busy for child in children.values() if child)
        if monotonic() - self._fetched_at < (_COMMANDS_EVERY * 0.9 if is_busy else self._lease / 4):
            return
        self._fetched_at = monotonic()
        pending = processes.pending_commands(self._session, list({*children, *newest.values()}))
        self.commands = {process: command for process, command, *_ in pending if command}
        for slot, process in newest.items():
            if self.commands.get(process) == "quiet":
                self.quiet_slots.add(slot)
            elif process in self._registered and process not in self.commands:
                self.quiet_slots.discard(slot)
        for process, _, wants_stacks, cancelled in pending:
            if (child := children.get(process)) is None:
                continue
            if cancelled:
                _ask_to_stop(child, set(cancelled))
            if wants_stacks and (stacks := child.ask_for_stacks()):
                processes.store_stacks(self._session, process, stacks.by_job)

    def _settle(self, child_exit: ChildExit) -> bool:
        """Store the outcomes that a child left, and give back its other jobs. True once done."""
        process, finished = child_exit.process, child_exit.finished
        if monotonic() < self._settle_at.get(process, 0):
            return False
        jobs = processes.running_jobs(self._session, process)
        unfinished = [job for job in jobs if job[:2] not in finished]
        setbacks = {job: child_exit.setback_for(job, self._revision) for job in unfinished}
        stored = rescue.store(self._session, setbacks)
        if stored.needs_signals:
            self._signal_thread.submit([lambda: rescue.announce(Caller(), stored)])
        left, was_refused = len(jobs) - len(stored.setbacks), stored.was_refused
        if outcomes := [finished[job[:2]] for job in jobs if job[:2] in finished]:
            recovered = recovery.store(self._session, outcomes, self._revision)
            left, was_refused = left - recovered.stored, was_refused or recovered.was_refused
            if recovered.stored:
                message = "Stored the outcomes of %s jobs that had finished in process %s."
                logger.info(message, recovered.stored, process)
                self._signal_thread.submit([lambda: recovered.announce(Caller())])
        self._settle_at.pop(process, None)
        if was_refused:
            self._settle_at[process] = monotonic() + refusals.RETRY
        return not left


def _ask_to_stop(child: Child, cancelled: set[int]) -> None:
    """A chunk's call is stopped only once all of its items are cancelled."""
    shared = child.shared
    asked = {
        index: job
        for index, job in enumerate(map(abs, shared.running))
        if job in cancelled and shared.cancelled[index] != job
    }
    # A child that has just ended has closed its journal.
    with suppress(OSError):
        chunks = journal.chunks(child.journal) if asked else {}
        for index, job in asked.items():
            if all(item in cancelled for item, _ in chunks.get(job, ())):
                shared.cancelled[index] = job


def memory_of(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


class ProcessStats:
    """Memory and job rates, read from outside so that a busy process still shows them."""

    def __init__(self, shared: SharedState | None) -> None:
        self._shared = shared
        self._read_at, self._counts = monotonic(), (0, 0)
        self._job_rate: float | None = None
        self._failure_rate: float | None = None

    def add_to(self, registration: Registration) -> Registration:
        span = monotonic() - self._read_at
        if self._shared and span >= _SHORTEST_SPAN:
            attempts, failures = self._shared.attempts, self._shared.failures
            self._job_rate = (attempts - self._counts[0]) / span
            self._failure_rate = (failures - self._counts[1]) / span
            self._read_at, self._counts = self._read_at + span, (attempts, failures)
        return replace(
            registration,
            attempts=self._shared.attempts if self._shared else None,
            memory=memory_of(registration.pid) or None,
            job_rate=self._job_rate,
            failure_rate=self._failure_rate,
        )
