"""One child, from the supervisor's side. `watch` notices that it has crashed, stalled or hung."""

import logging
import math
import signal
import socket
import threading
from time import monotonic

from djbus import signals
from djbus.conf.schema import WorkerGroup
from djbus.db import locked_tables
from djbus.runtime.process import journal
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.deadlines import StartupDeadline, StuckJobs
from djbus.runtime.process.spawn import Child, ChildConfig
from djbus.runtime.supervisor.crashes import Crashes, StartupOutput
from djbus.runtime.supervisor.heartbeat import Heartbeat
from djbus.runtime.supervisor.watchdog import Watchdog
from djbus.store.fleet.processes import Registration
from djbus.store.hints import Hints

logger = logging.getLogger("djbus")

_REPLACEMENT_CAUSES = {
    "max_jobs": "has run its max_jobs",
    "max_memory_mb": "is past its max_memory_mb",
    "max_lifetime": "has reached its max_lifetime",
    "stuck": "has a job that does not stop",
    "stalled": "has stalled",
    "operator": "was stopped by an operator",
}


class SupervisedChild(Child):
    def __init__(
        self,
        config: ChildConfig,
        heartbeat: Heartbeat,
        supervisor: str,
        group: WorkerGroup | None,
        slot: str,
        crashes: Crashes,
    ) -> None:
        role = "worker" if group else "scheduler"
        # Only a slot that has had a crash is worth the detour of its children's first lines.
        self.output = StartupOutput() if crashes.count else None
        super().__init__(config, role, group, self.output.descriptor if self.output else None)
        self.slot = slot
        self._settings, self._heartbeat, self.group = config.settings, heartbeat, group
        self.started_at = now = monotonic()
        self.kill_at = math.inf
        # A key of `_REPLACEMENT_CAUSES`, once another child is to take its place.
        self.replaced_because = ""
        self.crashed = False
        self.startup_deadline = StartupDeadline(self.name, self.shared, now)
        self._stuck_jobs = StuckJobs(self.shared, config.settings.grace)
        self._watchdog = Watchdog(self.shared, config.settings.lease, self.is_stopped, now)
        self._published: tuple[object, ...] = ()
        group = group or WorkerGroup("", (), 0, 0)
        registration = Registration(
            id=self.name,
            supervisor=supervisor,
            role=role,
            host=socket.gethostname(),
            pid=self.process.pid,
            revision=config.revision,
            group=group.name,
            queues=group.queues,
            threads=group.job_slots,
            setup=group.setup(),
            slot=slot,
            restarts=crashes.as_of(now),
            born=now,
        )
        heartbeat.register(registration, self)

    @property
    def is_healthy(self) -> bool:
        return bool(self.shared.ready) and not (self.shared.failing or self._watchdog.is_stalled)

    def close(self) -> None:
        super().close()
        if self.output:
            self.output.close()

    def drain(self, seconds: float | None = None) -> None:
        """Have the child finish its jobs and exit. Kill it after `seconds`, or its drain time."""
        if seconds is None:
            seconds = self._settings.drain_of(self.group)
        if self.kill_at == math.inf:
            self.shared.stopping = True
            self.retire()
        self.kill_at = min(self.kill_at, monotonic() + (seconds if self.shared.ready else 0))

    def retire(self) -> None:
        """Have the child finish its jobs, however long they take, and exit."""
        self.shared.draining = True
        self.channel.send(Hints())

    def request_replacement(self, cause: str) -> None:
        if not self.replaced_because:
            self.replaced_because = cause
            level = logging.WARNING if cause in ("stuck", "stalled") else logging.INFO
            message = "Process %s %s, and is replaced."
            logger.log(level, message, self.name, _REPLACEMENT_CAUSES[cause])
            self._heartbeat.announce(signals.process_replaced, self.name, cause=cause)

    def watch(self) -> bool:
        """Kill the child if its time is up. True once it has ended, for whatever reason."""
        if self.output:
            self.output.pass_on()
        stuck = self._stuck_jobs.find(monotonic())
        if self.shared.stopping and self.kill_at == math.inf:
            # The child got a stop signal that its supervisor did not.
            self.drain()
        must_end = self._has_stalled_for_good() or monotonic() >= self.kill_at
        # A scheduler is not ready until the database has answered it.
        awaits_database = bool(self.shared.failing) or not self._heartbeat.reaches_database
        must_end |= self.startup_deadline.has_passed(monotonic(), is_paused=awaits_database)
        if stuck:
            self.request_replacement("stuck")
            self.retire()
            must_end |= self._stuck_jobs.nothing_else_can_finish(stuck, monotonic())
        self._publish_state()
        was_killed, stacks = must_end and self.process.poll() is None, {}
        if was_killed:
            stacks = self.stacks().by_job if stuck else {}
            self.kill()
        if self.process.poll() is None:
            return False
        self._record_exit(stacks, was_killed=was_killed)
        return True

    def _has_stalled_for_good(self) -> bool:
        watchdog, heartbeat = self._watchdog, self._heartbeat
        was_stalled, is_up = watchdog.is_stalled, heartbeat.reaches_database
        watchdog.check(monotonic(), database_is_up=is_up, answered_at=heartbeat.succeeded_at)
        if watchdog.is_stalled and not was_stalled:
            logger.warning("Process %s has stalled: its loop makes no progress.", self.name)
            # The supervisor's own loop must never wait for the database.
            threading.Thread(target=locked_tables.log_for, args=[self.name], daemon=True).start()
            heartbeat.announce(signals.process_stalled, self.name)
        if not watchdog.has_given_up:
            return False
        must_end = not self.shared.is_busy
        if self.replaced_because != "stalled":
            self.replaced_because = ""
            self.request_replacement("stalled")
            given = self.stacks() if must_end else self.ask_for_stacks()
            stacks = (given and given.all_threads) or "It did not give them."
            self.retire()
            logger.warning("The stacks of %s:", self.name, extra={"detail": stacks})
        return must_end

    def _publish_state(self) -> None:
        ready, draining = bool(self.shared.ready), bool(self.shared.draining)
        trouble = "stalled" if self._watchdog.is_stalled else "quiet" if self.shared.quiet else ""
        condition = self.replaced_because or trouble
        if (ready, draining, condition) != self._published:
            if ready and not (self._published and self._published[0]):
                self._heartbeat.announce(signals.process_started, self.name)
            self._published = (ready, draining, condition)
            self._heartbeat.update(self.name, ready=ready, draining=draining, condition=condition)

    def _record_exit(self, stacks: dict[int, str], *, was_killed: bool) -> None:
        """Decide whether the exit was a crash, and have the heartbeat give back the jobs."""
        shared = self.shared
        running = frozenset(job for job in shared.running if job > 0)
        is_clean = shared.draining and not (running or self.process.returncode)
        self.crashed = crashed = not (was_killed or is_clean)
        timed_out = self._stuck_jobs.timeouts(stacks, monotonic())
        if crashed:
            self.kill_orphans()
        ending = "was ended by its supervisor" if was_killed else self.how_it_ended()
        # Whatever kills a host that is slow to drain may reach its workers first.
        was_cut_off = shared.stopping and self.process.returncode == -signal.SIGKILL
        blamed = running if crashed and not was_cut_off else frozenset()
        how = f"Process {self.name} {ending}"
        abrupt = was_killed or crashed
        finished = journal.recover(self.journal) if abrupt else {}
        has_lost = abrupt and bool(shared.journal_failed)
        child_exit = ChildExit(self.name, blamed, how, timed_out, has_lost, running, finished)
        self._heartbeat.record_exit(child_exit.with_chunks(journal.chunks(self.journal)))
        self._heartbeat.announce(signals.process_stopped, self.name, crashed=crashed)
        self.close()
        if (cut_off := running - set(timed_out) - set(shared.cancelled)) and not blamed:
            jobs = ", ".join(map(str, sorted(cut_off)))
            logger.warning("Cut off, with no attempt spent: job %s.", jobs)
