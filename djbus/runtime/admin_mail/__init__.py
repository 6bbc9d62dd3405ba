"""Passing the errors that no alert covers to the handler with which Django mails `ADMINS`.

Those are errors raised outside an attempt, as by a receiver, and those marked `WANTED`.
`pass_on` is a filter, since a handler on that logger would stop Python from printing its warnings.
"""

import atexit
import copy
import json
import logging
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import Full, Queue

from django.conf import settings
from django.db import connections
from django.utils.log import AdminEmailHandler

from djbus import conf
from djbus.conf.alerts import ADMINS
from djbus.runtime.admin_mail import report_jobs
from djbus.tasks import block_threads
from djbus.tasks.serialization.errors import LONGEST_TRACEBACK, loggable, storable

JOB_FIELDS = ("job_id", "task", "queue", "attempt", "labels", "trace_id")
# The `extra` of an error that has no exception, and of which no alert would tell.
WANTED = {"has_no_alert": True}
_LONGEST_SUBJECT = 400
_MOST_WAITING = 100
_WAIT_AT_EXIT = 3.0


class _MailThread:
    """Sends in the background, so that a slow mail server holds up no heartbeat or job."""

    def __init__(self) -> None:
        self._queue: Queue[logging.LogRecord] = Queue(_MOST_WAITING)
        self._unstarted = threading.Lock()

    def put(self, mail: logging.LogRecord) -> None:
        with suppress(Full):
            self._queue.put_nowait(mail)
        if self._unstarted.acquire(blocking=False):
            # The thread serves the whole process, and its mail backend may enqueue.
            with block_threads.watching(None):
                threading.Thread(target=self._serve, name="djbus-mail", daemon=True).start()
            atexit.register(self._await_empty)

    def _serve(self) -> None:
        while True:
            _send(self._queue.get())
            # Django's report shows variables, and showing a queryset runs it.
            connections.close_all()
            self._queue.task_done()

    def _await_empty(self) -> None:
        deadline = time.monotonic() + _WAIT_AT_EXIT
        while self._queue.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.02)


_mail_thread: _MailThread | None = None
# The handlers that `_guard` has wrapped, each with its own `emit`.
_guarded: dict[logging.Handler, Callable[[logging.LogRecord], None]] = {}


def send_in_background() -> None:
    global _mail_thread
    _mail_thread = _mail_thread or _MailThread()
    if settings.ADMINS:
        report_jobs.follow()


def pass_on(record: logging.LogRecord) -> bool:
    if record.levelno < logging.WARNING or not settings.ADMINS:
        return True
    for handler in (*_mailers("djbus"), *_mailers(None)):
        _guard(handler)
    has_no_alert = record.exc_info or getattr(record, "has_no_alert", False)
    is_wanted = record.levelno >= logging.ERROR and has_no_alert and not _is_death(record)
    if is_wanted and not _is_routed() and report_jobs.may_report(record, is_rationed=True):
        (_mail_thread.put if _mail_thread else _send)(copy.copy(record))
    return True


def _is_death(record: logging.LogRecord) -> bool:
    return bool(getattr(record, "is_dead", False))


def _is_left_to_alerts(record: logging.LogRecord, handler: logging.Handler) -> bool:
    """A handler of the root logger was not put there for djbus, and would mail every death."""
    is_general = handler not in _mailers("djbus")
    return is_general and _is_death(record) and ADMINS in conf.current().alerts.destinations


def _guard(handler: logging.Handler) -> None:
    """Keep djbus's records from feeding on themselves through a handler of the project's own."""
    if handler in _guarded:
        return
    unguarded = _guarded[handler] = handler.emit

    def emit(record: logging.LogRecord) -> None:
        if record.name != "djbus":
            unguarded(record)
        elif not _is_left_to_alerts(record, handler) and report_jobs.may_report(record):
            with report_jobs.marking():
                unguarded(_as_mail(record))

    vars(handler)["emit"] = emit


def _mailers(name: str | None) -> list[logging.Handler]:
    return [one for one in logging.getLogger(name).handlers if isinstance(one, AdminEmailHandler)]


def _is_routed() -> bool:
    """Whether the project's LOGGING says where these records go."""
    logger = logging.getLogger("djbus")
    return not logger.propagate or bool(_mailers("djbus") or _mailers(None))


def _as_mail(record: logging.LogRecord) -> logging.LogRecord:
    """Django's handler makes the message the subject, and adds only `stack_info` to the body."""
    lines = [
        f"{name}: {json.dumps(fact, ensure_ascii=False) if isinstance(fact, dict) else fact}"
        for name in JOB_FIELDS
        if (fact := getattr(record, name, None)) is not None
    ]
    mail = copy.copy(record)
    mail.msg, mail.args = storable(record.getMessage(), _LONGEST_SUBJECT), None
    detail = getattr(record, "detail", "")
    if record.exc_info and (error := record.exc_info[1]) is not None:
        trace = "".join(traceback.format_exception(loggable(error)))
        # Django's own report would be sent at any size, and not at all with a lone surrogate.
        # As HTML it also shows the variables of each frame, and so a job's secret arguments.
        if storable(trace, LONGEST_TRACEBACK) != trace or hasattr(record, "has_secrets"):
            mail.exc_info, detail = None, trace
    body = "\n".join(["", *lines, detail])
    mail.stack_info = storable(body, LONGEST_TRACEBACK)
    return mail


def _send(record: logging.LogRecord) -> None:
    for handler in _mailers("django"):
        try:
            # `handle` would take a lock, for which the interpreter's exit would then wait.
            if record.levelno >= handler.level and handler.filter(mail := _as_mail(record)):
                with report_jobs.marking():
                    _guarded.get(handler, handler.emit)(mail)
        except Exception:  # noqa: BLE001
            # Logging this error would try to send another mail.
            traceback.print_exc(chain=False)
