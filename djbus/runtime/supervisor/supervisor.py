"""The process that `runbus` is. It keeps its children running and never calls task code."""

import logging
import os
import selectors
import socket
import threading
from time import monotonic, sleep

from djbus import signals
from djbus.db.listener import Listener
from djbus.db.session import Session
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.process.waker import Waker
from djbus.runtime.scheduler import scheduler
from djbus.runtime.supervisor.burst import Burst
from djbus.runtime.supervisor.heartbeat import Heartbeat
from djbus.runtime.supervisor.supervised_child import SupervisedChild
from djbus.runtime.supervisor.worker_slot import WorkerSlot
from djbus.store.hints import CHANNEL, Hints
from djbus.store.processes import Registration, new_nonce, process_name

logger = logging.getLogger("djbus")

_WATCH_EVERY = 0.25
# Seconds for handing jobs back at the end, past which a rescue has to find them.
_LAST_WRITES = 3.0


class Supervisor:
    """`stops` grows with each request to stop. At the first it drains; at the next it ends."""

    def __init__(self, orders: ChildConfig, bell: Waker, stops: list[None]) -> None:
        self._orders, self._bell, self._stops = orders, bell, stops
        self._name = process_name(os.getpid(), new_nonce())
        self._registrar = Heartbeat(orders, self._check_burst if orders.burst else None)
        alias, groups = orders.settings.listen_alias, orders.settings.workers
        self._listener = Listener(orders.schema, alias, CHANNEL, self._hear) if alias else None
        self._posts = [
            *(
                WorkerSlot(orders, self._registrar, one, n)
                for one in groups
                for n in range(one.processes)
            ),
            *([WorkerSlot(orders, self._registrar, None)] if orders.has_scheduler else []),
        ]
        self._burst = Burst(orders, self._posts, bell.ring)
        self._tell_scheduler_at = 0.0
        self._turned_at = monotonic()
        self._stops_obeyed = 0
        self._condition = ""
        self._draining = False
        self.failure: str | None = None

    def liveness(self) -> str:
        """A query that hangs is given up within a lease, so no outage can fail this."""
        last_turn = min(self._turned_at, self._registrar.turned_at)
        return (
            "stalled" if monotonic() - last_turn > max(3 * self._orders.settings.lease, 30) else ""
        )

    def readiness(self) -> str:
        if self._draining or self._stops:
            return "draining"
        if not self._registrar.is_in_touch:
            return "no database"
        for post in self._posts:
            if not any(ward.is_well and not ward.board.draining for ward in post.wards):
                return f"a {post.role} is not up"
        return ""

    def run(self) -> None:
        host, revision = socket.gethostname(), self._orders.revision
        self._registrar.arrive(
            Registration(self._name, None, "supervisor", host, os.getpid(), revision, ready=True)
        )
        registrar = threading.Thread(target=self._registrar.run, name="registrar", daemon=True)
        registrar.start()
        self._registrar.announce(signals.supervisor_started, self._name)
        if self._listener:
            threading.Thread(target=self._listener.run, name="listener", daemon=True).start()
        try:
            while self._step():
                self._pause()
        finally:
            if self._listener:
                self._listener.stop()
            self._drain(0)
            for post in self._posts:
                post.watch()
            self._registrar.announce(signals.supervisor_stopped, self._name)
            self._registrar.depart(ChildExit(self._name))
            registrar.join(_LAST_WRITES)
            self._registrar.abandon()
        if registrar.is_alive():
            logger.warning("Could not sign off; a rescue will return any jobs after the lease.")
        logger.info("Stopped.")

    @property
    def _wards(self) -> list[SupervisedChild]:
        return [ward for post in self._posts for ward in post.wards]

    def _step(self) -> bool:
        self._turned_at = monotonic()
        self._obey_signals()
        self._obey_operators()
        for post in self._posts:
            siblings = (other for other in self._posts if other.group == post.group)
            post.recycle(siblings_are_up=all(other.is_up for other in siblings))
            post.watch()
        if self._orders.burst:
            self.failure = self.failure or self._burst.failure
        if not self._draining and (self._burst.is_over or self.failure):
            self._drain()
        for post in self._posts:
            if (
                post.is_vacant
                and not (self._draining or self._stops)
                and monotonic() >= post.fill_at
            ):
                post.fill(self._name)
        return not self._draining or bool(self._wards)

    def _obey_signals(self) -> None:
        if self._stops_obeyed == len(self._stops):
            return
        self._stops_obeyed, settings = len(self._stops), self._orders.settings
        seconds = max(map(settings.drain_of, settings.workers), default=settings.drain)
        if seconds and self._stops_obeyed == 1:
            logger.info("Draining: running jobs get %g s. Signal again to stop now.", seconds)
            self._drain()
        else:
            logger.info("Stopping now.")
            self._drain(0)

    def _obey_operators(self) -> None:
        wishes = self._registrar.errands.wishes
        own = wishes.get(self._name)
        if own == "stop" and not self._draining:
            logger.info("Draining, as an operator has stopped this runbus.")
            self._drain()
        for ward in filter(lambda ward: ward.group, self._wards):
            wish = wishes.get(ward.name)
            if (quiet := "quiet" in (own, wish)) != ward.board.quiet:
                ward.board.quiet = quiet
                ward.child.channel.send(Hints(vague=True))
            if wish == "stop" and not ward.board.stopping:
                ward.leave("operator")
                ward.drain()
        is_deaf = self._listener and self._listener.hears_nothing
        condition = "quiet" if own == "quiet" else "deaf" if is_deaf else ""
        if condition != self._condition:
            self._condition = condition
            self._registrar.mark(self._name, condition=condition)

    def _drain(self, seconds: float | None = None) -> None:
        if not self._draining:
            self._registrar.announce(signals.supervisor_draining, self._name)
        self._draining = True
        self._registrar.mark(self._name, draining=True)
        for ward in self._wards:
            ward.drain(seconds)

    def _pause(self) -> None:
        now = monotonic()
        vacancies = [post.fill_at for post in self._posts if post.is_vacant and not self._draining]
        wake = min([now + _WATCH_EVERY, *vacancies])
        with selectors.DefaultSelector() as selector:
            selector.register(self._bell, selectors.EVENT_READ)
            for ward in self._wards:
                selector.register(ward.child.channel, selectors.EVENT_READ)
                wake = min(wake, ward.kill_at if ward.board.ready else now + 0.02)
            for key, _ in selector.select(wake - now):
                if key.fileobj is self._bell:
                    self._bell.silence()
                else:
                    # A child's channel closes a moment before the child can be reaped.
                    sleep(0.002)

    def _hear(self, payloads: list[str]) -> None:
        self._relay(Hints.heard(payloads))

    def _relay(self, hints: Hints) -> None:
        now = monotonic()
        if hints.vague:
            self._registrar.look_for_errands()
        for ward in self._wards:
            if ward.group is None:
                if hints.due_in >= scheduler.LOOK_AGAIN and now < self._tell_scheduler_at:
                    continue
                self._tell_scheduler_at = now + scheduler.LOOK_AGAIN / 2
            if ward.board.ready:
                ward.child.channel.send(hints)

    def _check_burst(self, session: Session) -> float:
        return self._burst.check(session, lambda: self._registrar.is_settled)
