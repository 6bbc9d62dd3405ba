"""A child's thread that interrupts jobs whose time is up, and answers its parent.

It never uses the database, so it works while the child's loop waits on that.
"""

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
from djbus.tasks.execution import retry_policy

logger = logging.getLogger("djbus")

_TICK, _IDLE_TICK = 0.05, 0.15
_TITLE_EVERY = 1.0


class JobMonitor:
    def __init__(self, orders: ChildConfig, board: SharedState) -> None:
        self._orders, self._board = orders, board
        self.seats: list[JobSlot] = []
        # An event loop replaces it, so that a task which blocks that loop shows as no pulse.
        self.through: Callable[[Callable[[], None]], object] = lambda beat: beat()
        self._cancelled_at: dict[int, tuple[Claim, float]] = {}
        self._title, self._title_at = "", 0.0

    def start(self) -> None:
        stacks.write_on_signal(self._orders.stacks)
        self._beat()
        threading.Thread(target=self._serve, name="djbus-warden", daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                self._look(time.monotonic())
            except Exception:
                logger.exception("The warden failed, and goes on.")
            time.sleep(_TICK if self._board.is_busy else _IDLE_TICK)

    def _beat(self) -> None:
        self._board.pulse = stamp(time.monotonic())

    def _look(self, now: float) -> None:
        board = self._board
        self.through(self._beat)
        if board.stacks_given != (wanted := board.stacks_wanted):
            stacks.write(self._orders.stacks, self.seats)
            board.stacks_given = wanted
        if any(board.deadlines) or any(board.cancelled):
            for seat in self.seats:
                if (claim := seat.claim) and seat.verdict is None:
                    self._judge(seat, claim, now)
        if now >= self._title_at:
            self._title_at = now + _TITLE_EVERY
            if (title := self._describe()) != self._title:
                self._title = title
                posix.set_title(title)

    def _judge(self, seat: JobSlot, claim: Claim, now: float) -> None:
        if 0 < self._board.deadlines[seat.slot] <= stamp(now):
            where = stacks.as_text(stacks.frames_of(seat))
            timeout = self._board.timeouts[seat.slot] / 1e6
            seat.interrupt(claim, retry_policy.timeout_error(timeout, where))
        elif self._board.cancelled[seat.slot] == claim.id:
            seen, since = self._cancelled_at.get(seat.slot, (None, now))
            self._cancelled_at[seat.slot] = (claim, since := since if seen is claim else now)
            # Until then it may notice by itself, and stop in good order.
            if now - since >= self._orders.settings.grace:
                del self._cancelled_at[seat.slot]
                seat.interrupt(claim, StoppedOnRequest())

    def _describe(self) -> str:
        group = self._orders.group
        if group is None:
            return self._orders.role
        tasks = Counter(claim.task for seat in self.seats if (claim := seat.claim))
        work = "idle"
        if tasks:
            work = f"{tasks.total()}/{group.seats} {tasks.most_common(1)[0][0].rpartition('.')[2]}"
        mode = " draining" if self._board.draining else " quiet" if self._board.quiet else ""
        return printable(f"worker {group.name}{mode}: {work}")
