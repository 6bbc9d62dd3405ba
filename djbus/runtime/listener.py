"""The supervisor's thread that listens for notifications, to relay them to its children."""

import threading
from collections.abc import Callable
from time import monotonic

from djbus.db.session import Session
from djbus.runtime.launch import Orders
from djbus.runtime.loop import Loop
from djbus.store.hints import CHANNEL, Hints

_LONGEST_WAIT = 0.5


class Listener(Loop):
    name = "listener"

    def __init__(self, orders: Orders, alias: str, relay: Callable[[Hints], None]) -> None:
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

    def step(self) -> float:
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
