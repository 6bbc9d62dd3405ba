"""`--burst`: finding the moment at which nothing is due."""

from collections.abc import Callable, Sequence

from djbus.conf.patterns import QueuePatterns
from djbus.db.session import Session
from djbus.events import relay
from djbus.limits import waking
from djbus.runtime.logs import printable
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.supervisor.worker_slot import WorkerSlot
from djbus.store import chunks, claims, standby, upkeep
from djbus.store.hints import Hints
from djbus.workflows import followups

_CHECK_EVERY = 0.05
_MOST_FAILED_STARTS = 3


class Burst:
    def __init__(
        self, config: ChildConfig, slots: Sequence[WorkerSlot], when_over: Callable[[], None]
    ) -> None:
        self._config, self._slots, self._when_over = config, slots, when_over
        self._on_standby = [group for group in config.settings.workers if group.standby]
        groups = [group for group in config.settings.workers if not group.standby]
        self._served = QueuePatterns(pattern for group in groups for pattern in group.queues)
        self.is_over = self._was_idle = False
        self._outbox_faults: dict[str, str] = {}

    @property
    def failure(self) -> str | None:
        for slot in self._slots:
            if slot.backoff.failed_starts >= _MOST_FAILED_STARTS:
                return f"The {slot.role} cannot start; its error is above."
        for alias, fault in self._outbox_faults.items():
            return f"Events may be left in the outbox of {alias!r}: {printable(fault)}"
        return None

    def check(self, session: Session, is_settled: Callable[[], bool]) -> float:
        """Runs in the heartbeat's thread, and gives the seconds until the next check.

        Due and running jobs are read in one snapshot, since a running job may enqueue another.
        """
        children = [child for slot in self._slots for child in slot.children]
        names = [
            child.name for child in children if child.shared.idle and not child.replaced_because
        ]
        if self.is_over or not (len(names) == len(children) == len(self._slots) and is_settled()):
            return _CHECK_EVERY
        outboxes = self._config.settings.outboxes
        was_idle, self._was_idle = self._was_idle, False
        moved, faults = relay.move_all(session, outboxes)
        waking.sweep_all(session)
        if self._on_standby or not self._config.has_scheduler:
            upkeep.expire(session)
            upkeep.promote(session)
        # A scheduler might take a second to get to the follow-ups, which may enqueue jobs.
        followups.run(session).announce(session)
        has_overflow = any(standby.has_overflow(session, group) for group in self._on_standby)
        queues, holding = claims.outstanding(session, names)
        if has_overflow or any(map(self._served.match, queues)):
            for child in children:
                child.channel.send(Hints(due_in=0, vague=True))
        # Chunks are left to fill for as long as a running job might enqueue more items.
        elif not holding and chunks.end_filling(session, self._served.match):
            upkeep.promote(session)
        # A burst can be over before the scheduler has got round to the statistics.
        elif not holding and not upkeep.roll_up(session, upkeep.ROLL_UP_EVERY):
            # The last job may have written to an outbox after it was emptied.
            self._was_idle = True
            if not outboxes or (was_idle and not moved):
                self._outbox_faults = faults
                self.is_over = True
                self._when_over()
        return _CHECK_EVERY
