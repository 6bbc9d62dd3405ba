"""Sending each destination what it is owed. A `Notice` outlives any process, so none is lost."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from inspect import isawaitable
from time import monotonic
from typing import Any
from urllib.error import HTTPError, URLError

from asgiref.sync import async_to_sync
from django.db import connections, transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from djbus import conf
from djbus.alerts import incidents, mail, webhook
from djbus.alerts.alert import Alert
from djbus.conf.alerts import Destination
from djbus.models import Notice
from djbus.signals import alert_failed
from djbus.tasks.reporting import job_log, job_signals

logger = logging.getLogger("djbus")
PATIENCE = 60.0
_LONGEST_BACKOFF = 300
_MOST_UNANSWERED = 5


def deliver(destination: Destination, alert: Alert) -> None:
    if destination.kind == "webhook":
        webhook.post(destination.target, alert)
    elif destination.kind != "function":
        mail.send(mail.admins() if destination.kind == "admins" else [destination.target], alert)
    elif isawaitable(result := destination.function()(alert)):
        async_to_sync(_await)(result)


async def _await(result: Any) -> None:
    await result


def cause_of(error: BaseException) -> str:
    """Name a failure without its message, which may repeat a URL or a password."""
    if isinstance(error, HTTPError):
        error.close()
        return f"HTTP {error.code}"
    if isinstance(error, URLError) and isinstance(error.reason, Exception):
        error = error.reason
    return type(error).__name__


def _owed() -> QuerySet[Notice]:
    """The notices with something to tell, which no one is sending and whose back-off is over."""
    ended = Q(incident__resolved_at__isnull=False)
    owed = Q(told_at=None) | ended
    if repeat := conf.current().alerts.repeat:
        again = F("told_at") + timedelta(seconds=repeat)
        owed |= Q(incident__seen_at__gte=again, incident__absent_since=None)
    is_free = Q(held_until=None) | Q(held_until__lte=Now())
    return Notice.objects.filter(owed, is_free, told_resolved=False)


def destinations_owed() -> set[str]:
    return set(_owed().values_list("destination", flat=True).distinct())


class Sender:
    """Sends to one destination, one alert at a time."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        # If the process dies as it sends, another tries again after this long.
        self._hold = max(conf.current().lease, 2)
        self._unanswered: list[Future[None]] = []

    def send_owed(self) -> float | None:
        """After a failure, stop and give the seconds until that alert's next try."""
        while notice := self._claim():
            # A destination hears of the beginning first, even if the problem is over by now.
            resolved = notice.told_at is not None and notice.incident.resolved_at is not None
            repeated = notice.told_at is not None and not resolved
            alert = incidents.as_alert(notice.incident, resolved=resolved, repeated=repeated)
            row = Notice.objects.filter(id=notice.id)
            if error := self.attempt(alert, lambda row=row: self._keep(row)):  # type: ignore[misc]
                delay = float(min(2 ** min(notice.failures + 1, 10), _LONGEST_BACKOFF))
                retry_at = Now() + timedelta(seconds=delay)
                row.update(failures=F("failures") + 1, error=cause_of(error), held_until=retry_at)
                self._complain(alert, error, delay)
                return delay
            row.update(told_at=Now(), told_resolved=resolved, held_until=None, failures=0, error="")
        return None

    def attempt(
        self, alert: Alert, meanwhile: Callable[[], object] = lambda: None
    ) -> BaseException | None:
        """Deliver in a thread, since a mail server or a function may never answer."""
        self._unanswered = [one for one in self._unanswered if not one.done()]
        if len(self._unanswered) >= _MOST_UNANSWERED:
            return TimeoutError()
        outcome: Future[None] = Future()
        self._unanswered.append(outcome)
        arguments = (alert, outcome)
        threading.Thread(target=self._deliver, args=arguments, name="alert", daemon=True).start()
        give_up_at = monotonic() + PATIENCE
        while not wait([outcome], min(self._hold / 4, PATIENCE)).done:
            if monotonic() >= give_up_at:
                return TimeoutError()
            meanwhile()
        return outcome.exception()

    def _deliver(self, alert: Alert, outcome: "Future[None]") -> None:
        try:
            try:
                deliver(self.destination, alert)
            finally:
                connections.close_all()
        except BaseException as error:  # noqa: BLE001
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    def _claim(self) -> Notice | None:
        mine = _owed().filter(destination=self.destination.key).select_related("incident")
        # An alert that keeps failing goes last, so that it holds up no other.
        mine = mine.order_by("failures", "incident__opened_at", "incident__key")
        with transaction.atomic(conf.current().database):
            if notice := mine.select_for_update(skip_locked=True, of=["self"]).first():
                self._keep(Notice.objects.filter(id=notice.id))
        return notice

    def _keep(self, row: QuerySet[Notice]) -> None:
        row.update(held_until=Now() + timedelta(seconds=self._hold))

    def _complain(self, alert: Alert, error: BaseException, delay: float) -> None:
        name, cause = str(self.destination), cause_of(error)
        # The traceback of a webhook would give an error tracker its URL.
        shown = job_log.raised(error) if self.destination.kind == "function" else None
        message = "An alert could not be sent to %s; next try in %g s: %s"
        logger.warning(message, name, delay, cause, exc_info=shown)
        facts = {"alert": alert, "destination": name, "cause": cause}
        job_signals.send_now(f"the alert {alert.code}", alert_failed, **facts)
