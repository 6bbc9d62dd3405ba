"""A place that the supervisor keeps filled with a child."""

import logging
from time import monotonic

from djbus.conf.schema import WorkerGroup
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.supervisor.heartbeat import Heartbeat
from djbus.runtime.supervisor.supervised_child import SupervisedChild, staggered

logger = logging.getLogger("djbus")

# A child that has lived this long is replaced at once when it ends.
_SETTLED_AFTER = 10.0
# A child that could start was most likely killed by a job, and other jobs are waiting.
_LONGEST_WAIT_AFTER_CRASH = 1.0
_LONGEST_WAIT_AFTER_FAILED_START = 30.0
# With more than this many still finishing their jobs, a post starts no other.
_MOST_LEAVING = 3


class WorkerSlot:
    """`rank` is its place among its siblings. The first child of a later one is recycled early."""

    def __init__(
        self, orders: ChildConfig, registrar: Heartbeat, group: WorkerGroup | None, rank: int = 0
    ) -> None:
        self._orders, self._registrar = orders, registrar
        self.group = group
        self.role = "worker" if group else "scheduler"
        self.ward: SupervisedChild | None = None
        # Former children that are finishing their jobs.
        self.leaving: list[SupervisedChild] = []
        self.failed_starts = 0
        self._share = 1 - rank / (2 * group.processes) if group else 1
        self._short_lives = 0
        self._started = 0.0
        self._stopped_alone: str | None = None
        self.fill_at = 0.0

    @property
    def wards(self) -> list[SupervisedChild]:
        ward = self.ward
        return [*self.leaving, ward] if ward else list(self.leaving)

    @property
    def is_up(self) -> bool:
        return self.ward is not None and bool(self.ward.board.ready)

    @property
    def is_vacant(self) -> bool:
        return self.ward is None and len(self.leaving) <= _MOST_LEAVING

    def fill(self, supervisor: str) -> None:
        self._started = monotonic()
        if self._stopped_alone:
            logger.info("Process %s was signalled to stop, and is replaced.", self._stopped_alone)
            self._stopped_alone = None
        group = self.group and staggered(self.group, self._share)
        try:
            self.ward = SupervisedChild(self._orders, self._registrar, supervisor, group)
        except OSError as error:
            wait = self._back_off(started=False)
            logger.error("No %s could be started; next try in %g s: %s", self.role, wait, error)

    def recycle(self, *, siblings_are_up: bool) -> None:
        """One that is only old waits its turn, and works on until its replacement is up."""
        if (ward := self.ward) is None or ward.leaving or ward.board.draining:
            return
        wear = ward.wear()
        if wear == "max_jobs" or (wear and siblings_are_up and len(self.leaving) < _MOST_LEAVING):
            self._share = 1
            ward.leave(wear)
            if wear != "max_lifetime":
                ward.let_go()

    def watch(self) -> None:
        for ward in self.wards:
            if ward.watch():
                self._ended(ward)
            elif ward is self.ward and ward.leaving:
                self.leaving, self.ward, self.fill_at = [*self.leaving, ward], None, 0
            elif ward is not self.ward and self.is_up and not ward.board.draining:
                ward.let_go()

    def _ended(self, ward: SupervisedChild) -> None:
        how = f"Process {ward.name} {ward.child.how_it_ended()}"
        if ward is not self.ward:
            self.leaving = [other for other in self.leaving if other is not ward]
            if ward.crashed:
                logger.error("%s.", how)
            return
        self.ward = None
        if hung := ward.start_clock.verdict:
            wait = self._back_off(started=False)
            how = f"Process {ward.name} {hung}"
            logger.error("%s. A new %s starts in %g s.", how, self.role, wait)
        elif ward.crashed:
            wait = self._back_off(started=bool(ward.board.ready))
            stage = "" if ward.board.ready else " as it started"
            logger.error("%s%s. A new %s starts in %g s.", how, stage, self.role, wait)
        elif not ward.leaving:
            self._stopped_alone = ward.name

    def _back_off(self, *, started: bool) -> float:
        short = monotonic() - self._started < _SETTLED_AFTER or not started
        self._short_lives = self._short_lives + 1 if short else 0
        self.failed_starts = 0 if started else self.failed_starts + 1
        longest = _LONGEST_WAIT_AFTER_CRASH if started else _LONGEST_WAIT_AFTER_FAILED_START
        repeats = min(self._short_lives, 12) - 1
        wait = min(0.125 * 2.0**repeats, longest) if repeats > 0 else 0.0
        self.fill_at = monotonic() + wait
        return wait
