"""The steps of a running job: which of them are stored, and the writing of new ones."""

import asyncio
import math
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from djbus import conf, signals
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import Snooze, StepError, StoppedOnRequest
from djbus.steps import stored_errors, transactions
from djbus.steps.retries import patiently
from djbus.store import steps
from djbus.store.claims import Claim
from djbus.store.steps import Identity, Record, Status, Stored, Wait
from djbus.tasks import results
from djbus.tasks.definition import OwnTask
from djbus.tasks.execution import blame, executor, retry_policy
from djbus.tasks.execution.current_job import running, stop_flags
from djbus.tasks.execution.progress import progress
from djbus.tasks.execution.suspension import Stretch, Suspended, refuse_if_ended, stretches
from djbus.tasks.options import read_option
from djbus.tasks.reporting import job_secrets, job_signals
from djbus.tasks.serialization import objects

MOST_STEPS = 20_000
# The name of the step whose function is running.
inside: ContextVar[tuple[int, str] | None] = ContextVar("djbus_step", default=None)
# The number of the last step that this thread or coroutine took, and when that ended.
last_taken: ContextVar[tuple[int, float]] = ContextVar("djbus_last_step", default=(0, 0.0))


def unpack(text: str | None) -> Any:
    """Give a step's result, on its first run as on every replay."""
    if not objects.has_any(text):
        return objects.load(text, {})
    with blame.own_queries():
        rows = objects.fetch([text])
    return objects.load(text, rows)


class Entry(NamedTuple):
    """A step that the task has reached."""

    number: int
    identity: Identity
    stored: Stored | None

    @property
    def is_settled(self) -> bool:
        return self.stored is not None and self.stored.state in ("done", "caught")


class StepLog(Stretch):
    """A task's threads and coroutines may take steps side by side, under different names."""

    def __init__(self, claim: Claim) -> None:
        super().__init__(claim)
        self.began = time.monotonic()
        self.has_progressed = self._is_cancelled = False
        # The last event that was received on each set of topics.
        self.last_events: dict[tuple[str, ...], int | None] = {}
        # A future for each step of an async task that has yet to end.
        self.under_way: set[asyncio.Future[None]] = set()
        self._lock = threading.Lock()
        self._stored: dict[Identity, tuple[int, Stored]] | None = {} if claim.number == 1 else None
        self._reached: Counter[tuple[str, str]] = Counter()
        self._count = self._last_number = 0
        # The steps that have failed in this stretch, with when each began, until they are caught.
        self._failed: dict[int, tuple[float, Exception]] = {}

    @staticmethod
    def of(claim: Claim) -> "StepLog":
        if (log := stretches.get(claim[:2])) is None:
            refuse_if_ended(claim)
            log = stretches.setdefault(claim[:2], StepLog(claim))
        assert isinstance(log, StepLog)
        return log

    @cached_property
    def task(self) -> OwnTask:
        return executor.task_of(self.claim)

    @property
    def is_loaded(self) -> bool:
        return self._stored is not None

    def load(self) -> None:
        with self._lock:
            if self._stored is None:
                stored = patiently(lambda caller: steps.load(caller, self.claim.id))
                self._count = len(stored)
                self._last_number = max((number for number, _ in stored.values()), default=0)
                self._stored = stored

    def identify(self, kind: str, name: object) -> Identity:
        """Count a step that the task has reached, or refuse it. This makes no query."""
        name = read_option("The name of a step", values.name, name)
        if self.suspension:
            raise self.suspension
        if (outer := inside.get()) and outer[0] == self.claim.id:
            raise StepError(
                f"The step {name!r} is inside the step {outer[1]!r}, whose function a replay does "
                "not run. Take both steps in the task itself."
            )
        if self.task.atomic:
            raise StepError(
                f"The step {name!r} is in {self.task.module_path}, which has atomic=True, so a "
                "failure would roll its record back. Remove that option, and use atomic_step()."
            )
        with self._lock:
            self._reached[kind, name] += 1
            return Identity(kind, name, self._reached[kind, name] - 1)

    def find(self, identity: Identity) -> Entry:
        """Find the step, or number it if it is new. Call `load` first."""
        assert self._stored is not None
        with self._lock:
            if found := self._stored.pop(identity, None):
                return Entry(found[0], identity, found[1])
            if self._count >= MOST_STEPS:
                raise StepError(
                    f"The step {identity.name!r} is past the limit of {MOST_STEPS:,} steps for a "
                    "job. Walk many rows with each(), or enqueue a new job to go on."
                )
            self._count += 1
            self._last_number += 1
            return Entry(self._last_number, identity, None)

    def replay(self, entry: Entry) -> Any:
        """Give the result of a settled step, or raise its error."""
        stored = entry.stored
        assert stored is not None
        if stored.state == "caught":
            raise stored_errors.rebuild(stored.detail, entry.identity.name)
        text = stored.result
        if stored.is_left_out:
            text = steps.long_result(Caller(), self.claim.id, entry.number) or self.suspend()
        return unpack(text)

    def begin(self, entry: Entry) -> None:
        """Call this before anything is done for a step that is not settled."""
        transactions.refuse_open(entry.identity.name)
        self.row = None
        flags = stop_flags.current
        if self._is_cancelled or (flags and self.claim.id in flags.cancelled):
            raise StoppedOnRequest("The job was cancelled.")
        if self.has_progressed and flags and flags.stopping:
            self.suspend()
        failed = self._take_caught() if self._failed else None
        if failed and not patiently(lambda caller: steps.catch(caller, self.claim, failed)):
            self.suspend()

    def _take_caught(self) -> list[int]:
        """Code that took a step beside a failed one has seen its error only if it handles that."""
        # A pool's thread has no job in its context, and takes steps that are unrelated.
        last, ended = last_taken.get() if running.get() else (0, math.inf)
        with self._lock:
            caught = [
                number
                for number, (began, error) in self._failed.items()
                if number == last or ended <= began or error is sys.exc_info()[1]
            ]
            for number in caught:
                del self._failed[number]
        return caught

    @property
    def has_failures(self) -> bool:
        return bool(self._failed)

    @contextmanager
    def running(self, entry: Entry) -> Iterator[None]:
        token = inside.set((self.claim.id, entry.identity.name))
        progress.enter_step(str(self.claim.id), entry.identity.name)
        try:
            yield
        finally:
            inside.reset(token)
            progress.enter_step(str(self.claim.id), None)

    def record(self, entry: Entry, began: float, record: Record) -> Status:
        """Store a step in a transaction of its own."""
        status = patiently(lambda caller: self._write(caller, entry, began, record, 0))
        self.committed(entry, record)
        return status

    def record_inside(self, caller: Caller, entry: Entry, began: float, record: Record) -> Status:
        """Store a step in the open transaction. Call `committed` after that."""
        caller.connection.validate_no_broken_transaction()
        limit = 0 if transactions.is_inside_test() else conf.current().lease
        with blame.own_queries():
            return self._write(caller, entry, began, record, limit)

    def record_failure(
        self, entry: Entry, began: float, error: Exception, detail: dict[str, Any] | None = None
    ) -> Status:
        """It gives "done" if the step had committed after all, and only the reply was lost."""
        if isinstance(error, Snooze) or transactions.is_broken(Caller().connection):
            return None
        failure = retry_policy.failure_of(self.claim, error)
        scrub = job_secrets.scrubber(self.claim.task, self.claim.payload)
        detail = {**(detail or {}), "error": stored_errors.pack(error, scrub)}
        status = self.record(
            entry, began, Record("failed", None, failure, detail, is_progress=False)
        )
        # The database's own trouble is no outcome of the step, even if the task goes on from it.
        if not blame.is_own_trouble(error):
            with self._lock:
                self._failed[entry.number] = began, error
        return status

    def committed(self, entry: Entry, record: Record) -> None:
        if record.is_progress:
            self.has_progressed = True
            if self.claim.attempts or self.claim.crashes:
                self.claim = self.claim._replace(attempts=0, crashes=0)
        if record.state == "done" and signals.step_finished.receivers:
            result = results.of_record(results.record_of(self.claim, 0))
            kind, name, _ = entry.identity
            job_signals.send(signals.step_finished, result, step=name, kind=kind)

    def advance(self, entry: Entry, wait: Wait) -> steps.Advance:
        """Begin or go on with a wait, in the open transaction if there is one."""

        def write(caller: Caller) -> steps.Advance:
            return steps.advance(caller, self.claim, entry.number, entry.identity, wait)

        found = patiently(write)
        return found if found.outcome else self.suspend()

    def finish_wait(self, entry: Entry, found: steps.Advance) -> Any:
        """Give the result of a wait that is over, or else suspend the job."""
        if found.outcome == "waiting":
            self.suspend(entry)
        self.committed(entry, Record("done"))
        return unpack(found.result)

    def suspend(self, at: Entry | None = None, delay: float = 0) -> NoReturn:
        """A claim that is fenced ends this way too, since its outcome will not be stored."""
        with self._lock:
            self.suspension = self.suspension or Suspended(
                at and at.number, at and at.identity.name, delay
            )
        raise self.suspension

    def _write(
        self, caller: Caller, entry: Entry, began: float, record: Record, idle_limit: float
    ) -> Status:
        took = time.monotonic() - began
        status = steps.record(
            caller, self.claim, entry.number, entry.identity, took, record, idle_limit
        )
        self._is_cancelled |= status == "cancelled"
        return status or self.suspend()
