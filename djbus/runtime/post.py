"""A place that the supervisor keeps filled with a child."""

import logging
import math
import socket
from time import monotonic

from djbus.conf.schema import WorkerGroup
from djbus.runtime.launch import Child, Orders
from djbus.runtime.registrar import Departure, Registrar
from djbus.store.hints import Hints
from djbus.store.processes import Registration

logger = logging.getLogger("djbus")

# A child that has lived this long is replaced at once when it ends.
_SETTLED_AFTER = 10.0
# A child that could start was most likely killed by a job, and other jobs are waiting.
_LONGEST_WAIT_AFTER_CRASH = 1.0
_LONGEST_WAIT_AFTER_FAILED_START = 30.0


class Post:
    def __init__(self, orders: Orders, registrar: Registrar, group: WorkerGroup | None) -> None:
        self._orders, self._registrar = orders, registrar
        self.group = group
        self.role = "worker" if group else "scheduler"
        self.child: Child | None = None
        self.failed_starts = 0
        self._short_lives = 0
        self._started = 0.0
        self._seen_ready = False
        self._stopped_alone: str | None = None
        self.fill_at = 0.0
        self.kill_at = math.inf

    def fill(self, supervisor: str) -> None:
        self._started, self._seen_ready = monotonic(), False
        if self._stopped_alone:
            logger.info("Process %s was signalled to stop, and is replaced.", self._stopped_alone)
            self._stopped_alone = None
        try:
            self.child = child = Child(self._orders, self.role, self.group)
        except OSError as error:
            wait = self._back_off(started=False)
            logger.error("No %s could be started; next try in %g s: %s", self.role, wait, error)
            return
        group = self.group or WorkerGroup("", (), 0, 0)
        self._registrar.arrive(
            Registration(
                id=child.name,
                supervisor=supervisor,
                role=self.role,
                host=socket.gethostname(),
                pid=child.process.pid,
                revision=self._orders.revision,
                group=group.name,
                queues=group.queues,
                threads=group.threads,
            ),
            child.board if self.group else None,
        )

    def drain(self, seconds: float) -> None:
        """Have the child finish its running jobs and exit, or be ended after that long."""
        if self.child is None:
            return
        if self.kill_at == math.inf:
            self.child.board.draining = True
            self.child.channel.send(Hints())
            self._registrar.mark(self.child.name, draining=True)
        self.kill_at = min(self.kill_at, monotonic() + (seconds if self.child.board.ready else 0))

    def watch(self) -> None:
        """Enforce the drain time, and account for a child that has ended."""
        if (child := self.child) is None:
            return
        if child.board.ready and not self._seen_ready:
            self._seen_ready = True
            self._registrar.mark(child.name, ready=True)
        if child.board.draining:
            # It may have been signalled by itself.
            self.drain(self._orders.settings.drain)
        ended_by_us = child.process.poll() is None and monotonic() >= self.kill_at
        if ended_by_us:
            child.process.kill()
            child.process.wait()
        if child.process.returncode is None:
            return

        running = frozenset(filter(None, child.board.running))
        how = f"Process {child.name} {child.how_it_ended()}"
        crashed = not ended_by_us and bool(
            running or child.process.returncode or not child.board.draining
        )
        self.child, self.kill_at = None, math.inf
        child.channel.close()
        self._registrar.depart(Departure(child.name, running if crashed else frozenset(), how))
        self._stopped_alone = None if crashed else child.name
        if crashed:
            wait = self._back_off(started=child.board.ready)
            stage = "" if child.board.ready else " as it started"
            logger.error("%s%s. A new %s starts in %g s.", how, stage, self.role, wait)
        elif running:
            jobs = ", ".join(map(str, sorted(running)))
            logger.warning("Cut off, to run again with no attempt spent: job %s.", jobs)

    def _back_off(self, *, started: bool) -> float:
        short = monotonic() - self._started < _SETTLED_AFTER or not started
        self._short_lives = self._short_lives + 1 if short else 0
        self.failed_starts = 0 if started else self.failed_starts + 1
        longest = _LONGEST_WAIT_AFTER_CRASH if started else _LONGEST_WAIT_AFTER_FAILED_START
        repeats = min(self._short_lives, 12) - 1
        wait = min(0.125 * 2.0**repeats, longest) if repeats > 0 else 0.0
        self.fill_at = monotonic() + wait
        return wait
