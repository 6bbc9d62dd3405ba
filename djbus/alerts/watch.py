"""A scheduler's threads for alerts: one that looks, and one for each destination that is owed."""

import logging
import math
import threading
from time import monotonic

from django.db import Error, InterfaceError, connections

from djbus import conf
from djbus.alerts import incidents, sending
from djbus.db.loop import Loop

logger = logging.getLogger("djbus")
_PRUNE_EVERY = 600
_WAIT_AT_EXIT = 3.0
# The verdict takes some fifty queries, so while all is well it is left out of every second look.
_VERDICT_RESTS = 1.5


class Watch(Loop):
    name = "alert watch"

    def __init__(self, *, burst: bool = False) -> None:
        # A burst starts and stops its processes by design, so only its deaths are problems.
        self._burst = burst
        self._senders = [sending.Sender(one) for one in conf.current().alerts.destinations]
        self._threads: dict[str, threading.Thread] = {}
        self._retry_at: dict[str, float] = {}
        self._look_at = self._verdict_at = self._prune_at = 0.0
        self._wake, self._is_stopping = threading.Event(), False
        self._stepping = threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self.run, name="alerts", daemon=True).start()

    def stop(self) -> None:
        """Let what is being sent end, so that the next scheduler does not send it again."""
        self._is_stopping = True
        self._wake.set()
        last = threading.Thread(target=self._finish, name="alerts", daemon=True)
        last.start()
        last.join(_WAIT_AT_EXIT * (3 if self._burst else 1))

    def is_finished(self) -> bool:
        return self._is_stopping

    def pause(self, seconds: float) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def step(self) -> float:
        with self._stepping:
            try:
                # What is owed is sent even while looking fails.
                try:
                    self._look_if_due()
                finally:
                    self.send()
            except (Error, InterfaceError) as error:
                cause = str(error).strip().partition("\n")[0]
                logger.warning("Alerts wait for the database: %s", cause)
            finally:
                connections.close_all()
        return min([self._look_at, *self._retry_at.copy().values()]) - monotonic()

    def send(self) -> None:
        now = monotonic()
        for key, at in self._retry_at.copy().items():
            self._retry_at[key] = at if at > now else math.inf
        owed = sending.destinations_owed()
        for sender in self._senders:
            key = sender.destination.key
            if key in owed and not (key in self._threads and self._threads[key].is_alive()):
                thread = threading.Thread(target=self._serve, args=[sender], daemon=True)
                self._threads[key] = thread
                thread.start()

    def join(self) -> None:
        for thread in self._threads.values():
            thread.join()

    def _look_if_due(self) -> None:
        if monotonic() < self._look_at:
            return
        now, pace = monotonic(), incidents.Pace.current()
        self._look_at = now + pace.look
        if incidents.take_turn():
            is_resting = now < self._verdict_at
            if incidents.look(only_deaths=self._burst or is_resting) and not is_resting:
                self._verdict_at = now + pace.look * _VERDICT_RESTS
            if monotonic() >= self._prune_at:
                self._prune_at = monotonic() + _PRUNE_EVERY
                incidents.prune()

    def _serve(self, sender: sending.Sender) -> None:
        try:
            if (delay := sender.send_owed()) is not None:
                self._retry_at[sender.destination.key] = monotonic() + delay
                self._wake.set()
        except (Error, InterfaceError):
            logger.warning("Alerts to %s wait for the database.", str(sender.destination))
        finally:
            connections.close_all()

    def _finish(self) -> None:
        try:
            with self._stepping:
                if self._burst:
                    incidents.look(only_deaths=True)
                    self.join()
                    self.send()
                self.join()
        except (Error, InterfaceError):
            logger.warning("The last alerts are left to the next scheduler.")
        finally:
            connections.close_all()
