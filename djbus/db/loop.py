"""The only loop. A subclass writes one bounded `step` that gives the delay to the next."""

import logging
import random
import time
from abc import ABC, abstractmethod

import django.db
import psycopg

from djbus import conf
from djbus.db import locked_tables
from djbus.db.refusals import RefusalNotice

logger = logging.getLogger("djbus")

_SECONDS_BETWEEN_COMPLAINTS = 15
_SECONDS_BETWEEN_LOOKS_AT_A_LOCK = 2
_TIMEOUTS = (psycopg.errors.QueryCanceled, psycopg.errors.LockNotAvailable)


class Loop(ABC):
    name: str
    # When to look again at the lock that the log has named. It is None if there is no such lock.
    _look_at_lock_at: float | None = None

    @abstractmethod
    def step(self) -> float: ...

    def pause(self, seconds: float) -> None:
        """Wait until the next step. A subclass may end the wait early if there is work."""
        time.sleep(seconds)

    def is_finished(self) -> bool:
        return False

    def on_database_error(self) -> None:  # noqa: B027
        """Called after a step has failed for a cause in the database or on the way to it."""

    def on_failed_step(self) -> None:  # noqa: B027
        """Called after a step has failed."""

    def stepped(self, *, failed: bool) -> None:  # noqa: B027
        """Called after every step."""

    def run(self) -> None:
        failures, retry_at = 0, 0.0
        # By kind, or a dropped connection would hide the read-only server that follows it.
        complain_at: dict[type[Exception], float] = {}
        # Well inside a lease, so that a living process is back before it can be written off.
        longest_wait = min(conf.current().lease / 8, 2)
        notice = RefusalNotice(self.name)
        while not self.is_finished():
            if (delay := retry_at - time.monotonic()) <= 0:
                try:
                    delay = self.step()
                except Exception as error:  # noqa: BLE001
                    now = time.monotonic()
                    if now >= complain_at.get(type(error), now):
                        complain_at[type(error)] = now + _SECONDS_BETWEEN_COMPLAINTS
                        self._complain(error)
                    if isinstance(error, psycopg.Error | django.db.Error):
                        self.on_database_error()
                    if failures:
                        notice.show(error)
                    self.on_failed_step()
                    delay = min(0.02 * 2 ** min(failures, 10), longest_wait)
                    delay *= random.uniform(0.5, 1)
                    failures, retry_at = failures + 1, now + delay
                else:
                    if complain_at and not self._is_locked_out():
                        logger.info("The %s has the database again.", self.name)
                        complain_at.clear()
                    if failures:
                        notice.withdraw()
                    failures = 0
                self.stepped(failed=failures > 0)
            if not self.is_finished():
                self.pause(max(delay, 0))
        notice.withdraw()

    def _is_locked_out(self) -> bool:
        """A step that needs no locked table succeeds, so it does not show that the lock is gone."""
        if self._look_at_lock_at is not None and time.monotonic() >= self._look_at_lock_at:
            later = time.monotonic() + _SECONDS_BETWEEN_LOOKS_AT_A_LOCK
            self._look_at_lock_at = later if locked_tables.describe() else None
        return self._look_at_lock_at is not None

    def _complain(self, error: Exception) -> None:
        if isinstance(error, psycopg.Error):
            cause = " ".join(str(error.diag.message_primary or error).split())
            if isinstance(error, _TIMEOUTS) and (lock := locked_tables.describe()):
                cause, self._look_at_lock_at = f"{cause}. {lock}", time.monotonic()
            logger.warning(
                "The %s cannot use the database and will reconnect: %s", self.name, cause
            )
        else:
            logger.error("The %s failed and will try again.", self.name, exc_info=error)
