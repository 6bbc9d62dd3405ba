"""The supervisor's thread for the database: it beats for the living and settles for the gone.

The supervisor runs no task code, so a task that holds the GIL costs its worker no lease.
"""

import logging
import math
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from django.dispatch import Signal

from djbus.db.caller import Caller
from djbus.db.loop import Loop
from djbus.db.session import Session
from djbus.runtime import manifest
from djbus.runtime.process import connections, rescue
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.process.spawn import Child, ChildConfig
from djbus.runtime.supervisor.operator_commands import Commands
from djbus.runtime.supervisor.process_stats import ProcessStats
from djbus.runtime.worker.in_flight import LOCK_RETRY
from djbus.store import declarations, processes
from djbus.store.processes import Registration
from djbus.tasks.reporting import job_signals

logger = logging.getLogger("djbus")


class Heartbeat(Loop):
    name = "supervisor"

    def __init__(self, orders: ChildConfig, after_step: Callable[[Session], float] | None) -> None:
        self._session = Session("supervisor", orders.schema)
        self._lease = orders.settings.lease
        self._revision = orders.revision
        self._declared = orders.declared
        self._manifest = processes.process_name(os.getpid(), processes.new_nonce())
        self._withdrawn = False
        self._after_step = after_step
        self._lock = threading.Lock()
        self._news = threading.Event()
        # A process that has left stays here until its jobs are settled, or a rescue would
        # blame them all.
        self._living: dict[str, Registration] = {}
        self._vitals: dict[str, ProcessStats] = {}
        self._departures: list[ChildExit] = []
        self._gone: list[str] = []
        self._registered: set[str] = set()
        self._beat_at = 0.0
        self._closed = False
        self._children: dict[str, Child | None] = {}
        # The announcer's thread reads jobs through Django, and must outlast an outage.
        connections.look_after_connections()
        self._announcer = SignalThread(self._news.set)
        self.errands = Commands(self._lease)
        # When its last step ended, and when one last succeeded.
        self.turned_at, self.succeeded_at = monotonic(), -math.inf

    @property
    def is_settled(self) -> bool:
        return not self._departures

    @property
    def is_in_touch(self) -> bool:
        """It steps several times a second, so a longer silence is a query that hangs."""
        return monotonic() - self.succeeded_at < max(self._lease / 4, 1)

    def announce(self, signal: Signal, process: str, **facts: Any) -> None:
        if signal.receivers:
            send = partial(job_signals.send_about, process, signal, process=process, **facts)
            self._announcer.give([send])

    def look_for_errands(self) -> None:
        self.errands.hurry()
        self._news.set()

    def arrive(self, registration: Registration, child: Child | None = None) -> None:
        board = child.board if child and registration.role == "worker" else None
        with self._lock:
            self._children[registration.id] = child
            self._vitals[registration.id] = ProcessStats(registration.pid, board)
            self._living[registration.id] = registration
            self._hurry()

    def mark(self, process: str, **facts: Any) -> None:
        with self._lock:
            self._living[process] = replace(self._living[process], **facts)
            self._hurry()

    def depart(self, departure: ChildExit) -> None:
        with self._lock:
            self._departures.append(departure)
            del self._children[departure.process]
            self._hurry()

    def abandon(self) -> None:
        self._closed = True
        self._news.set()

    def run(self) -> None:
        super().run()
        self._session.close()

    def is_finished(self) -> bool:
        return self._closed or not (self._living or self._gone or self._announcer.backlog)

    def pause(self, seconds: float) -> None:
        self._news.wait(seconds)
        self._news.clear()

    def stumbled(self) -> None:
        self._beat_at = 0

    def stepped(self, *, failed: bool) -> None:
        self.turned_at = monotonic()
        self.succeeded_at = -math.inf if failed else self.turned_at

    def step(self) -> float:
        self._beat()
        for departure in list(self._departures):
            if self._settle(departure):
                with self._lock:
                    self._departures.remove(departure)
                    del self._living[departure.process], self._vitals[departure.process]
                    self._gone.append(departure.process)
                    self._beat_at = 0
        with self._lock:
            children = dict(self._children)
        delay = self.errands.run(self._session, children)
        delay = min(delay, LOCK_RETRY if self._departures else delay)
        if self._after_step:
            delay = min(delay, self._after_step(self._session))
        return min(delay, self._beat_at - monotonic())

    def _hurry(self) -> None:
        self._beat_at = 0
        self._news.set()

    def _beat(self) -> None:
        with self._lock:
            if monotonic() < self._beat_at:
                return
            self._beat_at = monotonic() + self._lease / 4
            living = [self._vitals[one.id].add_to(one) for one in self._living.values()]
        # First, so that no worker claims before this code's declarations are in force.
        self._declare(serving=any(one.role == "supervisor" and not one.draining for one in living))
        new = processes.beat(self._session, living, self._lease, self._gone)
        if new & self._registered:
            logger.warning("This host was written off after a silence, and has registered anew.")
        self._registered, self._gone = {process.id for process in living}, []

    def _declare(self, *, serving: bool) -> None:
        if serving and not declarations.renew(self._session, self._manifest, self._lease):
            manifest.declare(
                self._session, self._manifest, self._revision, self._lease, self._declared
            )
        elif not serving and not self._withdrawn:
            manifest.withdraw(self._session, self._manifest, self._revision)
            self._withdrawn = True

    def _settle(self, departure: ChildExit) -> bool:
        jobs = processes.held(self._session, departure.process)
        verdict_of = {job: departure.verdict(job, self._revision) for job in jobs}
        stored = rescue.store(self._session, verdict_of)
        if stored.is_news:
            self._announcer.give([lambda: rescue.announce(Caller(), stored)])
        return len(stored.setbacks) == len(verdict_of)
