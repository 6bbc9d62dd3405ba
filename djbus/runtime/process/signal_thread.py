"""A thread that sends the signals of stored outcomes.

A receiver thus finds the outcome in the database, and a slow one holds up no other outcome. One
that hangs is interrupted as a job is. If it does not stop, a new thread sends the later signals.
"""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from time import monotonic, sleep
from types import SimpleNamespace
from typing import Any, cast

from django.db import connections

from djbus.db.caller import Caller
from djbus.runtime import admin_mail
from djbus.runtime.cleanup.connections import ThreadConnections
from djbus.runtime.process import stacks
from djbus.runtime.process.job_slot import JobSlot
from djbus.runtime.process.shared_state import SharedState, age
from djbus.store.claims import Claim
from djbus.tasks.execution.slot import call, close_unusable
from djbus.tasks.reporting import job_signals, operator_signals

logger = logging.getLogger("djbus")

# Each call of a receiver has this many seconds, and a tenth more to stop once it is interrupted.
_TIMEOUT = 30.0


class SignalThread:
    def __init__(self, on_progress: Callable[[], None], timeout: float = _TIMEOUT) -> None:
        self._on_progress, self._timeout = on_progress, timeout
        self._waiting: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._submitted = self._sent = 0
        # The slot of the thread that takes from the queue.
        self._slot: JobSlot | None = None
        self._lock = threading.Lock()

    @property
    def backlog(self) -> int:
        return self._submitted - self._sent

    def submit(self, batch: list[Callable[[], None]]) -> None:
        with self._lock:
            if self._slot is None:
                self._start_sender()
                threading.Thread(target=self._watch, name="djbus-receivers", daemon=True).start()
            self._submitted += len(batch)
        for send in batch:
            self._waiting.put(send)

    def announce_dropped(self, outcome: str, ids: Sequence[int]) -> None:
        self.submit([lambda: operator_signals.dropped(Caller(), outcome, ids)])

    def _start_sender(self) -> None:
        memory = SharedState.allocate(1)
        self._slot = slot = JobSlot(SharedState(memory), 0)
        os.close(memory)
        threading.Thread(target=self._serve, args=[slot], name="djbus-signals", daemon=True).start()

    def _serve(self, slot: JobSlot) -> None:
        kept = ThreadConnections()
        slot.attach({kept})
        job_signals.timed_callers[slot.thread] = lambda *receiver: self._call(slot, *receiver)
        while slot is self._slot:
            try:
                self._waiting.get()()
            except BaseException:
                logger.exception("The signal for a job could not be sent.")
            kept.release()
            with self._lock:
                self._sent += slot is self._slot
            if self._waiting.empty():
                self._on_progress()
        del job_signals.timed_callers[slot.thread]
        connections.close_all()

    def _call(self, slot: JobSlot, receiver: Callable[[], Any], is_async: bool) -> None:
        if slot.claim:
            # The receiver that caused this signal has its deadline already.
            job_signals.call_receiver(receiver, is_async)
            return
        slot.limit(self._timeout)
        # A slot needs nothing of a claim but its identity, and an id that is never cancelled.
        claim = cast(Claim, SimpleNamespace(id=-1))
        try:
            call(slot, claim, receiver, is_async=is_async)
        except TimeoutError:
            close_unusable()
            raise

    def _watch(self) -> None:
        while slot := self._slot:
            if (claim := slot.claim) and age(slot.shared.deadlines[0], monotonic()) > 0:
                where = stacks.as_text(stacks.frames_of(slot))
                error = TimeoutError(f"It ran past its timeout of {self._timeout:g} s.")
                error.add_note(f"It was here (most recent call last):\n{where}")
                if not slot.interrupt(claim, error):
                    self._replace_if_stuck(slot, claim, where)
            sleep(self._timeout / 10)

    def _replace_if_stuck(self, slot: JobSlot, claim: Claim, where: str) -> None:
        with self._lock:
            if slot.claim is not claim:
                return
            self._sent += 1
            self._start_sender()
        message = "A receiver does not stop, so a new thread sends signals. It is here:\n%s"
        logger.error(message, where, extra=admin_mail.WANTED)
        self._on_progress()
