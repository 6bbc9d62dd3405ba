"""The supervisor's thread that listens for notifications, to relay them to its children."""

import logging
import threading
from collections.abc import Callable
from time import monotonic

from djbus.db.session import Session
from djbus.runtime.launch import Orders
from djbus.runtime.loop import Loop
from djbus.store import echo
from djbus.store.hints import CHANNEL, Hints

logger = logging.getLogger("djbus")

_LONGEST_WAIT = 0.5
_PROVE_AGAIN = 30.0


class Listener(Loop):
    name = "listener"

    def __init__(self, orders: Orders, alias: str, relay: Callable[[Hints], None]) -> None:
        self._proven = False
        # Notifications do not arrive, as behind a pooler in transaction mode.
        self.hears_nothing = False
        self._session = Session("listener", orders.schema, alias)
        self._relay = relay
        self._check_every = orders.settings.lease / 4
        self._check_at = 0.0
        self._deaf = True
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        super().run()
        self._session.close()

    def is_finished(self) -> bool:
        return self._stopped.is_set()

    def pause(self, seconds: float) -> None:
        if seconds:
            self._stopped.wait(seconds)

    def stumbled(self) -> None:
        self._session.close()
        self._check_at, self._deaf = 0, True

    def _prove(self) -> bool:
        is_heard = echo.is_heard(self._session)
        if not is_heard and not self.hears_nothing:
            logger.warning(
                "Notifications do not arrive, so jobs start only as workers poll. Behind a pooler "
                'in transaction mode, set DJBUS["LISTEN"] to an alias that bypasses it, or False.'
            )
        self.hears_nothing = not is_heard
        return is_heard

    def step(self) -> float:
        if not self._proven:
            if not self._prove():
                self._session.close()
                return _PROVE_AGAIN
            self._proven = True
        if monotonic() >= self._check_at:
            # Repeating it changes nothing, and shows a connection that was dropped in silence.
            self._session.execute(f"LISTEN {CHANNEL}")
            self._check_at = monotonic() + self._check_every
        if self._deaf:
            self._deaf = False
            self._relay(Hints(due_in=0, vague=True))
            return 0
        if payloads := self._session.notifications(min(self._check_every, _LONGEST_WAIT)):
            hints = Hints()
            for payload in payloads:
                hints.merge(Hints.decode(payload))
            self._relay(hints)
        return 0
