"""Reading the database for a caller who needs an answer in time, whatever the database does."""

import contextlib
import logging
import os
import socket
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any, Generic, TypeVar

from django.db import Error, connections

from djbus import conf
from djbus.exceptions import BusError
from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot, reading

logger = logging.getLogger("djbus")

T = TypeVar("T")

# Prometheus gives up on a scrape after 10 s.
PATIENCE = 8.0
_CONNECT_WITHIN = 3


class _Reading(threading.Thread, Generic[T]):
    """One read in a thread, on connections that are outside any pool and close with it."""

    def __init__(self, subject: str, read: Callable[[Snapshot], T], last_fault: str) -> None:
        super().__init__(name=subject, daemon=True)
        self._read, self._last_fault = read, last_fault
        self._sockets: list[socket.socket] = []
        self._sockets_lock = threading.Lock()
        self.began = monotonic()
        self.answer: T | None = None
        self.fault = ""

    def run(self) -> None:
        try:
            for alias in (conf.current().database, *conf.current().outboxes):
                self._adopt(connections[alias])
            with privacy.reader(sees_payloads=False), reading() as snapshot:
                # Without a timeout, an abandoned session would go on waiting for its lock.
                snapshot.rows(f"SET LOCAL statement_timeout = {round(PATIENCE * 900)}")
                answer = self._read(snapshot)
            self.answer = answer
        except Exception as error:
            self.fault = " ".join(str(error).split("\n")[0].split()) or type(error).__name__
            if self.fault == self._last_fault:
                return
            if isinstance(error, Error | BusError):
                logger.warning("The %s cannot be read: %s", self.name, self.fault)
            else:
                logger.exception("The %s cannot be read.", self.name)
        finally:
            with self._sockets_lock:
                while self._sockets:
                    self._sockets.pop().close()
            with contextlib.suppress(Error):
                connections.close_all()

    def cut_off(self) -> None:
        """Shut the sockets, as Django would wait for hours on a server that has gone silent."""
        with self._sockets_lock:
            for one in self._sockets:
                with contextlib.suppress(OSError):
                    one.shutdown(socket.SHUT_RDWR)

    def _adopt(self, wrapper: Any) -> None:
        if wrapper.vendor != "postgresql":
            return
        options = {
            "application_name": f"djbus {self.name}",
            **wrapper.settings_dict["OPTIONS"],
            "connect_timeout": _CONNECT_WITHIN,
            "pool": None,
        }
        # The settings are copied, because the wrappers of all threads share them.
        wrapper.settings_dict = {**wrapper.settings_dict, "OPTIONS": options}
        connect = wrapper.get_new_connection

        def connect_within_reach(parameters: dict[str, Any]) -> Any:
            raw = connect(parameters)
            with self._sockets_lock:
                # The socket is duplicated, since its number may be reused once Django closes it.
                self._sockets.append(socket.socket(fileno=os.dup(raw.fileno())))
            return raw

        wrapper.get_new_connection = connect_within_reach


class Reader(Generic[T]):
    """Callers who overlap share one reading, so a process never has more than one under way.

    So do those who come within `keep` seconds of its start.
    """

    def __init__(self, subject: str, read: Callable[[Snapshot], T], keep: float = 0) -> None:
        self._subject, self._read, self._keep = subject, read, keep
        self._lock = threading.Lock()
        self._latest: _Reading[T] | None = None

    def __call__(self) -> T | None:
        """Return the reading, or None if the database gave no answer. The log says why."""
        with self._lock:
            latest = self._latest
            if not (latest and (latest.is_alive() or monotonic() - latest.began < self._keep)):
                fault = latest.fault if latest else ""
                latest = self._latest = _Reading(self._subject, self._read, fault)
                latest.start()
        latest.join(latest.began + PATIENCE - monotonic())
        if latest.is_alive():
            latest.cut_off()
        return latest.answer
