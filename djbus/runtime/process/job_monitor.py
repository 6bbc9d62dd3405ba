"""A child's thread that interrupts timed-out and cancelled jobs, and gives stacks to its parent.

It never uses the database, so it works while the child's loop waits on that.
"""

import faulthandler
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from djbus.exceptions import StoppedOnRequest
from djbus.runtime.logs import printable
from djbus.runtime.process import posix, stacks
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState, stamp
from djbus.runtime.process.spawn import ChildConfig
from djbus.store.claims import Claim
from djbus.tasks.execution import retry_policy, subprocesses

logger = logging.getLogger("djbus")

_TICK, _IDLE_TICK = 0.05, 0.15
_TITLE_EVERY = 1.0


class JobMonitor:
    def __init__(self, config: ChildConfig, shared: SharedState) -> None:
        self._config, self._shared = config, shared
        self.slots: list[JobSlot] = []
        # An async worker schedules on its event loop, so that a blocked loop shows as unresponsive.
        self.schedule: Callable[[Callable[[], None]], object] = lambda callback: callback()
        self._cancelled_at: dict[int, tuple[Claim, float]] = {}
        self._title, self._title_at = "", 0.0

    def start(self) -> None:
        faulthandler.register(stacks.DUMP_SIGNAL, self._config.stacks, all_threads=True)
        subprocesses.watch()
        self._mark_responsive()
        threading.Thread(target=self._serve, name="djbus-monitor", daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                self._check(time.monotonic())
            except Exception:
                logger.exception("The job monitor failed, and goes on.")
            time.sleep(_TICK if self._shared.is_busy else _IDLE_TICK)

    def _mark_responsive(self) -> None:
        self._shared.responsive_at = stamp(time.monotonic())

    def _check(self, now: float) -> None:
        shared = self._shared
        self.schedule(self._mark_responsive)
        if shared.stack_replies != (wanted := shared.stack_requests):
            stacks.write(self._config.stacks, self.slots)
            shared.stack_replies = wanted
        if any(shared.deadlines) or any(shared.cancelled):
            for slot in self.slots:
                if (claim := slot.claim) and slot.interruption is None:
                    self._interrupt_if_due(slot, claim, now)
        if now >= self._title_at:
            self._title_at = now + _TITLE_EVERY
            if (title := self._process_title()) != self._title:
                self._title = title
                posix.set_title(title)

    def _interrupt_if_due(self, slot: JobSlot, claim: Claim, now: float) -> None:
        if 0 < self._shared.deadlines[slot.index] <= stamp(now):
            where = stacks.as_text(stacks.frames_of(slot))
            timeout = self._shared.timeouts[slot.index] / 1e6
            slot.interrupt(claim, retry_policy.timeout_error(timeout, where))
        elif self._shared.cancelled[slot.index] == claim.id:
            seen, since = self._cancelled_at.get(slot.index, (None, now))
            self._cancelled_at[slot.index] = (claim, since := since if seen is claim else now)
            # During the grace period the job may notice the cancellation and stop by itself.
            if now - since >= self._config.settings.grace:
                del self._cancelled_at[slot.index]
                slot.interrupt(claim, StoppedOnRequest())

    def _process_title(self) -> str:
        group = self._config.group
        if group is None:
            return self._config.role
        tasks = Counter(claim.task for slot in self.slots if (claim := slot.claim))
        work = "idle"
        if tasks:
            [(commonest, _)] = tasks.most_common(1)
            work = f"{tasks.total()}/{group.job_slots} {commonest.rpartition('.')[2]}"
        mode = " draining" if self._shared.draining else " quiet" if self._shared.quiet else ""
        return printable(f"worker {group.name}{mode}: {work}")
