"""The supervisor's loop: it fills and watches its slots, relays hints, and drains on request."""

import logging
import os
import selectors
import socket
import threading
from dataclasses import replace
from time import monotonic, sleep

from djbus import signals
from djbus.db.listener import Listener
from djbus.db.session import Session
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.sockets import Waker
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.process.stop_request import StopRequest
from djbus.runtime.supervisor.alert_cover import AlertCover
from djbus.runtime.supervisor.burst import Burst
from djbus.runtime.supervisor.heartbeat import Heartbeat
from djbus.runtime.supervisor.relay import Relay, setup_of
from djbus.runtime.supervisor.supervised_child import SupervisedChild
from djbus.runtime.supervisor.worker_slot import WorkerSlot
from djbus.store.fleet.processes import Registration, new_nonce, process_name
from djbus.store.hints import CHANNEL, Hints

logger = logging.getLogger("djbus")

_WATCH_EVERY = 0.25
# The seconds allowed for handing jobs back at exit. After that, a rescue has to find them.
_LAST_WRITES = 3.0


class Supervisor:
    def __init__(self, config: ChildConfig, waker: Waker, stop: StopRequest) -> None:
        self._config, self._waker, self._stop = config, waker, stop
        self._name = process_name(os.getpid(), new_nonce())
        self._heartbeat = Heartbeat(config, self._name, self._check_burst if config.burst else None)
        alias, groups = config.settings.listen_alias, config.settings.workers
        self._listener = Listener(config.schema, alias, CHANNEL, self._relay) if alias else None
        self._slots = [
            WorkerSlot(config, self._heartbeat, group, rank)
            for group in groups
            for rank in range(group.processes)
        ]
        if config.has_scheduler:
            self._slots.append(WorkerSlot(config, self._heartbeat, None))
        self._burst = Burst(config, self._slots, waker.wake)
        self._alert_cover = AlertCover(config)
        self._hint_relay = Relay(self._heartbeat.rota, config.settings.poll)
        self._stepped_at = monotonic()
        self._stop_handled = (False, False)
        self._condition = ""
        self._draining = False
        self.failure: str | None = None

    def liveness(self) -> str:
        """What fails /livez. No outage can, since a query that hangs is given up within a lease."""
        last_step = min(self._stepped_at, self._heartbeat.stepped_at)
        longest_step = max(3 * self._config.settings.lease, 30)
        return "stalled" if monotonic() - last_step > longest_step else ""

    def readiness(self) -> str:
        if self._draining or self._stop.wants_drain:
            return "draining"
        if not self._heartbeat.reaches_database:
            return "no database"
        for slot in self._slots:
            if not any(child.is_healthy and not child.shared.draining for child in slot.children):
                return f"a {slot.role} is not up"
        return ""

    def run(self) -> None:
        host, revision = socket.gethostname(), self._config.revision
        own = Registration(self._name, None, "supervisor", host, os.getpid(), revision, ready=True)
        self._heartbeat.register(replace(own, setup=setup_of(self._config)))
        heartbeat = threading.Thread(target=self._heartbeat.run, name="heartbeat", daemon=True)
        heartbeat.start()
        self._heartbeat.announce(signals.supervisor_started, self._name)
        if self._listener:
            threading.Thread(target=self._listener.run, name="listener", daemon=True).start()
        try:
            while self._step():
                self._pause()
        finally:
            if self._listener:
                self._listener.stop()
            self._drain(0)
            for slot in self._slots:
                slot.watch()
            self._heartbeat.announce(signals.supervisor_stopped, self._name)
            self._heartbeat.record_exit(ChildExit(self._name))
            heartbeat.join(_LAST_WRITES)
            self._heartbeat.abandon()
            self._alert_cover.close()
        if heartbeat.is_alive():
            logger.warning("Could not sign off; a rescue will return any jobs after the lease.")
        logger.info("Stopped.")

    @property
    def _children(self) -> list[SupervisedChild]:
        return [child for slot in self._slots for child in slot.children]

    def _step(self) -> bool:
        self._stepped_at = monotonic()
        self._handle_stop_request()
        self._handle_commands()
        for slot in self._slots:
            siblings = (other for other in self._slots if other.group == slot.group)
            slot.recycle(siblings_are_up=all(other.is_up for other in siblings))
            slot.watch()
            if slot.role == "scheduler":
                self._hint_relay.pace(slot.children)
                self._alert_cover.follow(is_needed=slot.crashes.is_loop and not self._draining)
        if self._config.burst:
            self.failure = self.failure or self._burst.failure
        if not self._draining and (self._burst.is_over or self.failure):
            self._drain()
        for slot in self._slots:
            is_stopping = self._draining or self._stop.wants_drain
            if slot.is_vacant and not is_stopping and monotonic() >= slot.fill_at:
                slot.fill(self._name)
        return not self._draining or bool(self._children)

    def _handle_stop_request(self) -> None:
        wanted = (self._stop.wants_drain, self._stop.is_hurried)
        if wanted == self._stop_handled:
            return
        self._stop_handled, settings = wanted, self._config.settings
        seconds = max(map(settings.drain_of, settings.workers), default=settings.drain)
        if seconds and not self._stop.is_hurried:
            logger.info("Draining: running jobs get %g s. A second Ctrl-C stops now.", seconds)
            self._drain()
        else:
            logger.info("Stopping now.")
            self._drain(0)

    def _handle_commands(self) -> None:
        commands = self._heartbeat.commands
        own = commands.get(self._name)
        if own == "stop" and not self._draining:
            logger.info("Draining, as an operator has stopped this runbus.")
            self._drain()
        for child in filter(lambda child: child.group, self._children):
            command = commands.get(child.name)
            quiet = own == "quiet" or child.slot in self._heartbeat.quiet_slots
            if quiet != child.shared.quiet:
                child.shared.quiet = quiet
                child.channel.send(Hints(vague=True))
            if command == "stop" and not child.shared.stopping:
                child.request_replacement("operator")
                child.drain()
        is_deaf = self._listener and self._listener.hears_nothing
        condition = "quiet" if own == "quiet" else "deaf" if is_deaf else ""
        if condition != self._condition:
            self._condition = condition
            self._heartbeat.update(self._name, condition=condition)

    def _drain(self, seconds: float | None = None) -> None:
        if not self._draining:
            self._heartbeat.announce(signals.supervisor_draining, self._name)
        self._draining = True
        self._heartbeat.update(self._name, draining=True)
        for child in self._children:
            child.drain(seconds)

    def _pause(self) -> None:
        now = monotonic()
        vacancies = [slot.fill_at for slot in self._slots if slot.is_vacant and not self._draining]
        wake = min([now + _WATCH_EVERY, *vacancies])
        with selectors.DefaultSelector() as selector:
            selector.register(self._waker, selectors.EVENT_READ)
            for child in self._children:
                selector.register(child.channel, selectors.EVENT_READ)
                wake = min(wake, child.kill_at if child.shared.ready else now + 0.02)
            for key, _ in selector.select(wake - now):
                if key.fileobj is self._waker:
                    self._waker.clear()
                else:
                    # A child's channel closes a moment before the child can be reaped.
                    sleep(0.002)

    def _relay(self, payloads: list[str]) -> None:
        """Pass the listener's notifications on to the children."""
        if self._hint_relay.pass_on(payloads, self._children).vague:
            self._heartbeat.check_commands_now()

    def _check_burst(self, session: Session) -> float:
        return self._burst.check(session, lambda: self._heartbeat.is_settled)
