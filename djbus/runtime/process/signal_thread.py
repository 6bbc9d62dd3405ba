"""A thread that sends the signals of stored outcomes.

A receiver thus finds the outcome in the database, and a slow one holds up no other outcome.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from djbus.db.caller import Caller
from djbus.runtime.process.connections import ThreadConnections
from djbus.tasks.reporting import operator_signals

logger = logging.getLogger("djbus")


class SignalThread:
    def __init__(self, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress
        self._batches: SimpleQueue[list[Callable[[], None]]] = SimpleQueue()
        self._submitted = self._sent = 0
        self._lock = threading.Lock()

    @property
    def backlog(self) -> int:
        return self._submitted - self._sent

    def submit(self, batch: list[Callable[[], None]]) -> None:
        with self._lock:
            if not self._submitted:
                threading.Thread(target=self._serve, name="djbus-signals", daemon=True).start()
            self._submitted += len(batch)
        self._batches.put(batch)

    def announce_dropped(self, outcome: str, ids: Sequence[int]) -> None:
        self.submit([lambda: operator_signals.dropped(Caller(), outcome, ids)])

    def _serve(self) -> None:
        connections = ThreadConnections()
        while True:
            batch = self._batches.get()
            while batch:
                try:
                    batch.pop(0)()
                except BaseException:
                    logger.exception("The signal for a job could not be sent.")
                connections.release()
                self._sent += 1
            self._on_progress()
