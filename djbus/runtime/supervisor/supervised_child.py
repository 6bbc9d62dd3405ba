"""One child, from the supervisor's side: what it is told, and how it comes to its end."""

import logging
import math
import socket
from dataclasses import replace
from time import monotonic

import psutil

from djbus import signals
from djbus.conf.schema import WorkerGroup
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.spawn import Child, ChildConfig
from djbus.runtime.process.startup_deadline import StartupDeadline
from djbus.runtime.process.stuck_jobs import StuckJobs
from djbus.runtime.process.watchdog import Watchdog
from djbus.runtime.supervisor.heartbeat import Heartbeat
from djbus.store.hints import Hints
from djbus.store.processes import Registration

logger = logging.getLogger("djbus")

_LEAVES = {
    "max_jobs": "has run its max_jobs",
    "max_memory_mb": "is past its max_memory_mb",
    "max_lifetime": "has reached its max_lifetime",
    "stuck": "has a job that does not stop",
    "stalled": "has stalled",
    "operator": "was stopped by an operator",
}


def staggered(group: WorkerGroup, share: float) -> WorkerGroup:
    jobs, lifetime = group.max_jobs, group.max_lifetime
    return replace(
        group, max_jobs=jobs and math.ceil(jobs * share), max_lifetime=lifetime and lifetime * share
    )


class SupervisedChild:
    def __init__(
        self, orders: ChildConfig, registrar: Heartbeat, supervisor: str, group: WorkerGroup | None
    ) -> None:
        self._settings, self._registrar, self.group = orders.settings, registrar, group
        self.role = "worker" if group else "scheduler"
        self.child = child = Child(orders, self.role, group)
        self.board, self.name = child.board, child.name
        self.started, self.kill_at = monotonic(), math.inf
        # Why it makes way for another: a key of `_LEAVES`.
        self.leaving = ""
        self.crashed = False
        self.start_clock = StartupDeadline(child.name, child.board)
        self._overtime = StuckJobs(child.board, orders.settings.grace)
        self._watchdog = Watchdog(child.board, orders.settings.lease, child.is_stopped)
        self._shown: tuple[object, ...] = ()
        its = group or WorkerGroup("", (), 0, 0)
        registrar.arrive(
            Registration(
                id=child.name,
                supervisor=supervisor,
                role=self.role,
                host=socket.gethostname(),
                pid=child.process.pid,
                revision=orders.revision,
                group=its.name,
                queues=its.queues,
                threads=its.seats,
                setup=its.setup(),
            ),
            child,
        )

    @property
    def is_well(self) -> bool:
        return bool(self.board.ready) and not (self.board.failing or self._watchdog.is_stalled)

    def drain(self, seconds: float | None = None) -> None:
        """Have it finish its jobs and exit, or be ended after that long, or its drain time."""
        if seconds is None:
            seconds = self._settings.drain_of(self.group)
        if self.kill_at == math.inf:
            self.board.stopping = True
            self.let_go()
        self.kill_at = min(self.kill_at, monotonic() + (seconds if self.board.ready else 0))

    def let_go(self) -> None:
        """Have it finish its jobs, however long they take, and exit."""
        self.board.draining = True
        self.child.channel.send(Hints())

    def leave(self, why: str) -> None:
        if not self.leaving:
            self.leaving = why
            trouble = why in ("stuck", "stalled")
            level = logging.WARNING if trouble else logging.INFO
            logger.log(level, "Process %s %s, and is replaced.", self.name, _LEAVES[why])
            self._registrar.announce(signals.process_replaced, self.name, cause=why)

    def wear(self) -> str:
        """The limit of its group that it has reached, if any."""
        group, board = self.group, self.board
        # The replacement of one that an operator has quieted would take jobs again.
        if group is None or not board.ready or board.quiet:
            return ""
        if board.spent:
            return "max_jobs"
        if group.max_lifetime and monotonic() - self.started >= group.max_lifetime:
            return "max_lifetime"
        # One that is too large before any job would only be replaced by another like it.
        if group.max_memory_mb and board.attempts and self._memory() > group.max_memory_mb * 2**20:
            return "max_memory_mb"
        return ""

    def watch(self) -> bool:
        """Enforce its times. True once it has ended, and its jobs are being settled."""
        process, stuck = self.child.process, self._overtime.stuck()
        if self.board.stopping and self.kill_at == math.inf:
            # It was signalled by itself.
            self.drain()
        must_end = self._has_stalled_for_good() or monotonic() >= self.kill_at
        # A scheduler is not ready until the database has answered it.
        awaits_database = bool(self.board.failing) or not self._registrar.is_in_touch
        must_end |= self.start_clock.has_run_out(is_excused=awaits_database)
        if stuck:
            self.leave("stuck")
            self.let_go()
            must_end |= self._overtime.only_remains(stuck)
        self._show()
        ended_by_us, where = must_end and process.poll() is None, {}
        if ended_by_us:
            where = self.child.stacks().by_job if stuck else {}
            self.child.kill()
        if process.poll() is None:
            return False
        self._depart(where, ended_by_us=ended_by_us)
        return True

    def _has_stalled_for_good(self) -> bool:
        was_stalled = self._watchdog.is_stalled
        registrar = self._registrar
        self._watchdog.look(
            database_is_up=registrar.is_in_touch, answered_at=registrar.succeeded_at
        )
        if self._watchdog.is_stalled and not was_stalled:
            logger.warning("Process %s has stalled: its loop makes no progress.", self.name)
            self._registrar.announce(signals.process_stalled, self.name)
        if not self._watchdog.has_given_up:
            return False
        if self.leaving != "stalled":
            self.leaving = ""
            self.leave("stalled")
            everything = self.child.stacks().everything or "It did not give them."
            self.let_go()
            logger.warning("The stacks of %s:", self.name, extra={"detail": everything})
        return not self.board.is_busy

    def _show(self) -> None:
        board = self.board
        trouble = "stalled" if self._watchdog.is_stalled else "quiet" if board.quiet else ""
        facts = (bool(board.ready), bool(board.draining), self.leaving or trouble)
        if facts != self._shown:
            if facts[0] and not (self._shown and self._shown[0]):
                self._registrar.announce(signals.process_started, self.name)
            self._shown = facts
            self._registrar.mark(self.name, ready=facts[0], draining=facts[1], condition=facts[2])

    def _depart(self, where: dict[int, str], *, ended_by_us: bool) -> None:
        board, how = self.board, f"Process {self.name} {self.child.how_it_ended()}"
        running = frozenset(job for job in board.running if job > 0)
        self.crashed = not ended_by_us and bool(
            running or self.child.process.returncode or not board.draining
        )
        late = self._overtime.timeouts(where)
        if self.crashed:
            self.child.leftovers.kill(self.name)
        if ended_by_us:
            how = f"Process {self.name} was ended by its supervisor"
        abrupt = ended_by_us or self.crashed
        caught = running if self.crashed else frozenset()
        self._registrar.depart(ChildExit(self.name, caught, how, late, abrupt, running))
        self._registrar.announce(signals.process_stopped, self.name, crashed=self.crashed)
        self.child.close()
        if (cut_off := running - set(late) - set(board.cancelled)) and not self.crashed:
            jobs = ", ".join(map(str, sorted(cut_off)))
            logger.warning("Cut off, with no attempt spent: job %s.", jobs)

    def _memory(self) -> int:
        try:
            return psutil.Process(self.child.process.pid).memory_info().rss
        except psutil.Error:
            return 0
