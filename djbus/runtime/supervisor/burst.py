"""`--burst`: finding the moment at which nothing is due."""

from collections.abc import Callable, Sequence

from djbus.conf.patterns import QueuePatterns
from djbus.db.session import Session
from djbus.events import relay
from djbus.limits import waking
from djbus.runtime.logs import printable
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.scheduler import scheduler
from djbus.runtime.supervisor.worker_slot import WorkerSlot
from djbus.store import claims, upkeep
from djbus.store.hints import Hints
from djbus.workflows import followups

_CHECK_EVERY = 0.05
_MOST_FAILED_STARTS = 3


class Burst:
    def __init__(
        self, orders: ChildConfig, posts: Sequence[WorkerSlot], when_over: Callable[[], None]
    ) -> None:
        self._orders, self._posts, self._when_over = orders, posts, when_over
        groups = orders.settings.workers
        self._served = QueuePatterns(pattern for group in groups for pattern in group.queues)
        self.is_over = self._was_quiet = False
        self._outbox_faults: dict[str, str] = {}

    @property
    def failure(self) -> str | None:
        for post in self._posts:
            if post.failed_starts >= _MOST_FAILED_STARTS:
                return f"The {post.role} cannot start; its error is above."
        for alias, fault in self._outbox_faults.items():
            return f"Events may be left in the outbox of {alias!r}: {printable(fault)}"
        return None

    def check(self, session: Session, is_settled: Callable[[], bool]) -> float:
        """In the registrar's thread. Only one snapshot can show that no job will make another."""
        wards = [ward for post in self._posts for ward in post.wards]
        names = [ward.name for ward in wards if ward.board.idle and not ward.leaving]
        if self.is_over or not (len(names) == len(wards) == len(self._posts) and is_settled()):
            return _CHECK_EVERY
        outboxes = self._orders.settings.outboxes
        was_quiet, self._was_quiet = self._was_quiet, False
        moved, faults = relay.move_all(session, outboxes)
        waking.sweep_all(session)
        if not self._orders.has_scheduler:
            upkeep.expire(session)
            upkeep.promote(session)
        # A scheduler would come to it only on a hint, or within a second.
        sequels = followups.follow(session)
        sequels.announce(session)
        queues, holding = claims.outstanding(session, names)
        if any(map(self._served.match, queues)):
            for ward in wards:
                ward.child.channel.send(Hints(due_in=0, vague=True))
        # A burst can be over before the scheduler has got round to the statistics.
        elif not holding and not upkeep.roll_up(session, scheduler.ROLL_UP_EVERY):
            # The last job may have written to an outbox after it was emptied.
            self._was_quiet = True
            if not outboxes or (was_quiet and not moved):
                self._outbox_faults = faults
                self.is_over = True
                self._when_over()
        return _CHECK_EVERY
