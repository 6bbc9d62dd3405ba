"""The process that `runbus` is. It keeps its children running and never calls task code."""

import logging
import os
import selectors
import socket
import threading
from time import monotonic, sleep

from djbus.conf.patterns import QueuePatterns
from djbus.db.session import Session
from djbus.events import relay
from djbus.limits import waking
from djbus.runtime import scheduler
from djbus.runtime.bell import Bell
from djbus.runtime.launch import Orders
from djbus.runtime.listener import Listener
from djbus.runtime.post import Post
from djbus.runtime.registrar import Departure, Registrar
from djbus.store import claims, upkeep
from djbus.store.hints import Hints
from djbus.store.processes import Registration, new_nonce, process_name

logger = logging.getLogger("djbus")

_WATCH_EVERY = 0.25
_BURST_CHECK_EVERY = 0.05
_FAILED_STARTS_IN_A_BURST = 3
# Seconds for handing jobs back at the end, past which a rescue has to find them.
_LAST_WRITES = 3.0


class Supervisor:
    def __init__(self, orders: Orders, bell: Bell, *, burst: bool) -> None:
        self._orders, self._bell, self._burst = orders, bell, burst
        self._name = process_name(os.getpid(), new_nonce())
        self._registrar = Registrar(orders, self._check_burst if burst else None)
        groups = orders.settings.workers
        self._served = QueuePatterns(pattern for group in groups for pattern in group.queues)
        self._posts = [
            Post(orders, self._registrar, group)
            for group in [*(one for one in groups for _ in range(one.processes)), None]
        ]
        self._tell_scheduler_at = 0.0
        self._stop_requests = self._stops_obeyed = 0
        self._nothing_due = self._draining = False
        self.failure: str | None = None

    def request_stop(self) -> None:
        """The first time, drain. The second, stop at once. Safe in a signal handler."""
        self._stop_requests += 1

    def run(self) -> None:
        orders = self._orders
        self._registrar.arrive(
            Registration(
                self._name, None, "supervisor", socket.gethostname(), os.getpid(), orders.revision
            )
        )
        self._registrar.mark(self._name, ready=True)
        registrar = threading.Thread(target=self._registrar.run, name="registrar", daemon=True)
        registrar.start()
        alias = orders.settings.listen_alias
        listener = Listener(orders, alias, self._relay) if alias else None
        if listener:
            threading.Thread(target=listener.run, name="listener", daemon=True).start()
        try:
            while self._step():
                self._pause()
        finally:
            if listener:
                listener.stop()
            for post in self._posts:
                post.drain(0)
                post.watch()
            self._registrar.depart(Departure(self._name))
            registrar.join(_LAST_WRITES)
            self._registrar.abandon()
        if registrar.is_alive():
            logger.warning("Could not sign off; a rescue will return any jobs after the lease.")
        logger.info("Stopped.")

    def _step(self) -> bool:
        if self._stops_obeyed < self._stop_requests:
            self._stops_obeyed = self._stop_requests
            seconds = self._orders.settings.drain if self._stops_obeyed == 1 else 0
            if seconds:
                logger.info("Draining: running jobs get %g s. Signal again to stop now.", seconds)
            else:
                logger.info("Stopping now.")
            self._drain(seconds)
        for post in self._posts:
            post.watch()
            if self._burst and post.failed_starts >= _FAILED_STARTS_IN_A_BURST:
                self.failure = f"The {post.role} cannot start; its error is above."
        if not self._draining and (self._nothing_due or self.failure):
            self._drain(self._orders.settings.drain)
        for post in self._posts:
            stopping = self._draining or self._stop_requests
            if post.child is None and not stopping and monotonic() >= post.fill_at:
                post.fill(self._name)
        return not self._draining or any(post.child for post in self._posts)

    def _drain(self, seconds: float) -> None:
        self._draining = True
        self._registrar.mark(self._name, draining=True)
        for post in self._posts:
            post.drain(seconds)

    def _pause(self) -> None:
        now = monotonic()
        wake = now + _WATCH_EVERY
        with selectors.DefaultSelector() as selector:
            selector.register(self._bell, selectors.EVENT_READ)
            for post in self._posts:
                if post.child:
                    selector.register(post.child.channel, selectors.EVENT_READ)
                    wake = min(wake, post.kill_at if post.child.board.ready else now + 0.02)
                elif not self._draining:
                    wake = min(wake, post.fill_at)
            for key, _ in selector.select(wake - now):
                if key.fileobj is self._bell:
                    self._bell.silence()
                else:
                    # A child's channel closes a moment before the child can be reaped.
                    sleep(0.002)

    def _relay(self, hints: Hints) -> None:
        now = monotonic()
        for post in self._posts:
            if post.group is None:
                if hints.due_in >= scheduler.LOOK_AGAIN and now < self._tell_scheduler_at:
                    continue
                self._tell_scheduler_at = now + scheduler.LOOK_AGAIN / 2
            if (child := post.child) and child.board.ready:
                child.channel.send(hints)

    def _check_burst(self, session: Session) -> float:
        """In the registrar's thread. Only one snapshot can show that no job will make another."""
        children = [post.child for post in self._posts]
        names = [child.name for child in children if child and child.board.idle]
        if len(names) == len(children) and self._registrar.is_settled and not self._nothing_due:
            relay.move_all(session, self._orders.settings.outboxes)
            waking.sweep_all(session)
            queues, holding = claims.outstanding(session, names)
            if any(map(self._served.match, queues)):
                self._relay(Hints(due_in=0, vague=True))
            # A burst can be over before the scheduler has got round to the statistics.
            elif not holding and not upkeep.roll_up(session, scheduler.ROLL_UP_EVERY):
                self._nothing_due = True
                self._bell.ring()
        return _BURST_CHECK_EVERY
