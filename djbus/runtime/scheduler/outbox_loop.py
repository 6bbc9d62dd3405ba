"""The scheduler's thread for one outbox, so that trouble with that database holds up no duty."""

import threading
import time

from djbus.db.loop import Loop
from djbus.db.session import Session
from djbus.events.relay import Relay
from djbus.runtime.process.spawn import ChildConfig

_LONGEST_WAIT = 0.25


class OutboxLoop(Loop):
    name = "outbox relay"

    def __init__(self, config: ChildConfig, alias: str) -> None:
        self._relay = Relay(alias)
        self._session = Session("relay", config.schema)
        self._wait = min(config.settings.poll, _LONGEST_WAIT)

    def start(self) -> None:
        threading.Thread(target=self.run, name="relay", daemon=True).start()

    def step(self) -> float:
        return 0 if self._relay.step(self._session) else self._wait

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def is_finished(self) -> bool:
        """The relay is safe to cut off at any point, so it simply ends with its process."""
        return False
