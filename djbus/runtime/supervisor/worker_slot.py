"""A place that the supervisor keeps filled with a worker or the scheduler, and when it refills."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from djbus.conf.schema import WorkerGroup
from djbus.runtime import admin_mail
from djbus.runtime.process.shared_state import SharedState
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.supervisor.crashes import Crashes
from djbus.runtime.supervisor.heartbeat import Heartbeat, memory_of
from djbus.runtime.supervisor.supervised_child import SupervisedChild

logger = logging.getLogger("djbus")

# With more than this many former children still finishing their jobs, a slot starts no other.
_MOST_RETIRING = 3
# A child that has lived this long is replaced at once when it ends.
_STABLE_AFTER = 10.0
# A child that could start was most likely killed by a job, and other jobs are waiting.
_LONGEST_WAIT_AFTER_CRASH = 1.0
_LONGEST_WAIT_AFTER_FAILED_START = 30.0


class WorkerSlot:
    def __init__(
        self, config: ChildConfig, heartbeat: Heartbeat, group: WorkerGroup | None, rank: int = 0
    ) -> None:
        """`rank` is the slot's place in its group. It staggers the first recycling."""
        self._config, self._heartbeat, self.group, self._rank = config, heartbeat, group, rank
        self.role = "worker" if group else "scheduler"
        self._name = f"{group.name}:{rank}" if group else "scheduler"
        self._current: SupervisedChild | None = None
        # The name and the start of the last child, whose row stands for the slot.
        self._newest: tuple[str, float] | None = None
        self.crashes = Crashes()
        self._retiring: list[SupervisedChild] = []
        self.backoff = RestartBackoff()
        self._filled_at = self.fill_at = 0.0
        # The name of a child that exited at a signal of its own, until its replacement is logged.
        self._signalled: str | None = None

    @property
    def children(self) -> list[SupervisedChild]:
        current = self._current
        return [*self._retiring, current] if current else list(self._retiring)

    @property
    def is_up(self) -> bool:
        return self._current is not None and bool(self._current.shared.ready)

    @property
    def is_vacant(self) -> bool:
        return self._current is None and len(self._retiring) <= _MOST_RETIRING

    def fill(self, supervisor: str) -> None:
        self._filled_at = monotonic()
        if self._signalled:
            logger.info("Process %s was signalled to stop, and is replaced.", self._signalled)
            self._signalled = None
        group = self.group and staggered(self.group, self._rank)
        try:
            self._current = child = SupervisedChild(
                self._config, self._heartbeat, supervisor, group, self._name, self.crashes
            )
            self._newest = (child.name, child.started_at)
        except OSError as error:
            wait = self._back_off(had_started=False, error_class="OSError", message=str(error))
            logger.error("No %s could be started; next try in %g s: %s", self.role, wait, error)

    def recycle(self, *, siblings_are_up: bool) -> None:
        """Replace a worker that has reached a limit. Only `max_jobs` cannot wait for siblings."""
        child = self._current
        if not (child and child.group) or child.replaced_because or child.shared.draining:
            return
        age, memory = monotonic() - child.started_at, partial(memory_of, child.process.pid)
        limit = limit_reached(child.group, child.shared, age, memory)
        has_turn = siblings_are_up and len(self._retiring) < _MOST_RETIRING
        if limit == "max_jobs" or (limit and has_turn):
            self._rank = 0
            child.request_replacement(limit)
            # A worker that is only old works on until its replacement is up.
            if limit != "max_lifetime":
                child.retire()

    def watch(self) -> None:
        for child in self.children:
            if child.watch():
                self._remove(child)
            elif child is self._current and child.replaced_because:
                self._retiring, self._current, self.fill_at = [*self._retiring, child], None, 0
            elif child is not self._current and self.is_up and not child.shared.draining:
                child.retire()
        if self._current and self.is_up:
            was_loop = self.crashes.is_loop
            self.crashes.note_running(monotonic() - self._filled_at)
            if was_loop and not self.crashes.is_loop:
                self._publish_crashes()

    def _remove(self, child: SupervisedChild) -> None:
        if child is not self._current:
            self._retiring = [other for other in self._retiring if other is not child]
            if child.crashed:
                logger.error("Process %s %s.", child.name, child.how_it_ended())
            return
        self._current = None
        if (hung := child.startup_deadline.complaint) or child.crashed:
            had_started = bool(child.shared.ready) and not hung
            killer = "" if hung else child.fatal_signal()
            wait = self._back_off(
                had_started=had_started,
                hung=bool(hung),
                signal=killer,
                status=None if hung or killer else child.process.returncode,
                **(child.output.error() if child.output and not (had_started or killer) else {}),
            )
            how = hung or child.how_it_ended() + ("" if had_started else " as it started")
            message = "Process %s %s. A new %s starts in %g s."
            extra = admin_mail.WANTED if self.crashes.is_lone else None
            logger.error(message, child.name, how, self.role, wait, extra=extra)
        elif not child.replaced_because:
            self._signalled = child.name

    def _back_off(self, *, had_started: bool, **last_exit: Any) -> float:
        now = monotonic()
        wait = self.backoff.after_crash(now - self._filled_at, had_started=had_started)
        self.fill_at = now + wait
        self.crashes.add(now, now - self._filled_at, wait, had_started=had_started, **last_exit)
        if self._newest and any(child.name == self._newest[0] for child in self._retiring):
            # No process could be made, and the one that was to be replaced still lives.
            self._publish_crashes()
        else:
            self._publish_crashes(condition="crashed", ready=False, draining=False)
        return wait

    def _publish_crashes(self, **facts: Any) -> None:
        if self._newest:
            process, born = self._newest
            self._heartbeat.update(process, restarts=self.crashes.as_of(born), **facts)


def staggered(group: WorkerGroup, rank: int) -> WorkerGroup:
    """Lower the limits by up to half for later siblings, so that they are not recycled together."""
    share, jobs, lifetime = 1 - rank / (2 * group.processes), group.max_jobs, group.max_lifetime
    return replace(
        group, max_jobs=jobs and math.ceil(jobs * share), max_lifetime=lifetime and lifetime * share
    )


def limit_reached(
    group: WorkerGroup, shared: SharedState, age: float, memory: Callable[[], int]
) -> str:
    """The name of the limit for which a worker is to be recycled, if any."""
    if not shared.ready:
        return ""
    if shared.reached_max_jobs:
        return "max_jobs"
    if group.max_lifetime and age >= group.max_lifetime:
        return "max_lifetime"
    # A worker that is too large before any job would only be replaced by another like it.
    if group.max_memory_mb and shared.attempts and memory() > group.max_memory_mb * 2**20:
        return "max_memory_mb"
    return ""


class RestartBackoff:
    def __init__(self) -> None:
        self.failed_starts = self._short_lives = 0

    def after_crash(self, age: float, *, had_started: bool) -> float:
        """Count a child that crashed at that age, and give the seconds until the next may start."""
        self._short_lives = self._short_lives + 1 if age < _STABLE_AFTER or not had_started else 0
        self.failed_starts = 0 if had_started else self.failed_starts + 1
        longest = _LONGEST_WAIT_AFTER_CRASH if had_started else _LONGEST_WAIT_AFTER_FAILED_START
        repeats = min(self._short_lives, 12) - 1
        return min(0.125 * 2.0**repeats, longest) if repeats > 0 else 0.0
