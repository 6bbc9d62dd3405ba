"""Alerts are a scheduler's work, so a supervisor covers for one that keeps crashing."""

import logging
import threading

from djbus.runtime import extension
from djbus.runtime.process.spawn import ChildConfig

logger = logging.getLogger("djbus")


class AlertCover:
    def __init__(self, config: ChildConfig) -> None:
        self._has_alerts = bool(config.settings.alerts.destinations) and not config.burst
        self._thread: threading.Thread | None = None
        self._is_over = threading.Event()
        self._is_over.set()

    def follow(self, *, is_needed: bool) -> None:
        if not is_needed:
            self._is_over.set()
        elif self._has_alerts and self._is_over.is_set():
            self._is_over = threading.Event()
            self._thread = threading.Thread(target=_cover, args=[self._is_over], daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._is_over.set()
        if self._thread:
            self._thread.join()


def _cover(is_over: threading.Event) -> None:
    try:
        watch = extension.alert_watch.require()(False)
    except Exception:
        logger.exception("The supervisor cannot send alerts in its scheduler's place.")
        return
    watch.start()
    is_over.wait()
    watch.stop()
