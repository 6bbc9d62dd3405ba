"""A thread that listens on a channel, on a connection of its own."""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import closing
from time import monotonic

from djbus import conf
from djbus.db.loop import Loop
from djbus.db.session import Session

logger = logging.getLogger("djbus")

ECHO_PATIENCE = 2.0
_LONGEST_WAIT = 0.5
_PROVE_AGAIN = 30.0


def notifications_arrive(listener: Session) -> bool:
    """Send one on a new channel, since a pooler would leave a stranger listening to djbus's."""
    channel = f"djbus_{secrets.token_hex(6)}"
    listener.execute(f"LISTEN {channel}")
    with closing(Session("listener", "")) as sender:
        sender.execute(f"NOTIFY {channel}")
    has_arrived = bool(listener.notifications(ECHO_PATIENCE))
    listener.execute(f"UNLISTEN {channel}")
    return has_arrived


class Listener(Loop):
    name = "listener"

    def __init__(
        self, schema: str, alias: str, channel: str, relay: Callable[[list[str]], None]
    ) -> None:
        """`relay` is given the payloads, or an empty list whenever some may have been missed."""
        self._channel = channel
        self._proven = False
        # Notifications do not arrive, as behind a pooler in transaction mode.
        self.hears_nothing = False
        self._session = Session("listener", schema, alias)
        self._relay = relay
        self._check_every = conf.current().lease / 4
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

    def on_failed_step(self) -> None:
        self._session.close()
        self._check_at, self._deaf = 0, True

    def _prove(self) -> bool:
        arrives = notifications_arrive(self._session)
        if not arrives and not self.hears_nothing:
            logger.warning(
                "Notifications do not arrive, so new work is found only by polling. Behind a "
                'pooler in transaction mode, set DJBUS["LISTEN"] to an alias that bypasses it, '
                "or False."
            )
        self.hears_nothing = not arrives
        return arrives

    def step(self) -> float:
        if not self._proven:
            if not self._prove():
                self._session.close()
                return _PROVE_AGAIN
            self._proven = True
        if monotonic() >= self._check_at:
            # Repeating it changes nothing, and shows a connection that was dropped in silence.
            self._session.execute(f"LISTEN {self._channel}")
            self._check_at = monotonic() + self._check_every
        if self._deaf:
            self._deaf = False
            self._relay([])
            return 0
        if payloads := self._session.notifications(min(self._check_every, _LONGEST_WAIT)):
            self._relay(payloads)
        return 0
