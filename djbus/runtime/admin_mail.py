"""Passing the `djbus` logger's errors to the handler with which Django mails `ADMINS`.

It is a filter, as a handler on that logger would stop Python from printing its warnings.
"""

import atexit
import copy
import json
import logging
import threading
import time
import traceback
from contextlib import suppress
from queue import Full, Queue

from django.conf import settings
from django.db import connections
from django.utils.log import AdminEmailHandler

from djbus.tasks.serialization.errors import LONGEST_TRACEBACK, loggable, storable

_FACTS = ("job_id", "task", "queue", "attempt", "labels", "trace_id")
_LONGEST_SUBJECT = 400
_MOST_WAITING = 100
_PATIENCE_AT_EXIT = 3.0


class _Postbox:
    """So that a slow mail server holds up no heartbeat, event loop or outcome."""

    def __init__(self) -> None:
        self._letters: Queue[logging.LogRecord] = Queue(_MOST_WAITING)
        self._unstarted = threading.Lock()

    def put(self, letter: logging.LogRecord) -> None:
        with suppress(Full):
            self._letters.put_nowait(letter)
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._serve, name="djbus-mail", daemon=True).start()
            atexit.register(self._await_empty)

    def _serve(self) -> None:
        while True:
            _send(self._letters.get())
            # Django's report shows variables, and showing a queryset runs it.
            connections.close_all()
            self._letters.task_done()

    def _await_empty(self) -> None:
        deadline = time.monotonic() + _PATIENCE_AT_EXIT
        while self._letters.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.02)


_postbox: _Postbox | None = None


def send_in_background() -> None:
    global _postbox
    _postbox = _postbox or _Postbox()


def pass_on(record: logging.LogRecord) -> bool:
    if record.levelno >= logging.ERROR and settings.ADMINS and not _is_routed():
        (_postbox.put if _postbox else _send)(copy.copy(record))
    return True


def _mailers(name: str | None) -> list[logging.Handler]:
    return [one for one in logging.getLogger(name).handlers if isinstance(one, AdminEmailHandler)]


def _is_routed() -> bool:
    """Whether the project's LOGGING says where these records go."""
    logger = logging.getLogger("djbus")
    return not logger.propagate or bool(_mailers("djbus") or _mailers(None))


def _letter(record: logging.LogRecord) -> logging.LogRecord:
    """The message is the subject, and only `stack_info` is added to it in the body."""
    lines = [
        f"{name}: {json.dumps(fact, ensure_ascii=False) if isinstance(fact, dict) else fact}"
        for name in _FACTS
        if (fact := getattr(record, name, None)) is not None
    ]
    letter = copy.copy(record)
    letter.msg, letter.args = storable(record.getMessage(), _LONGEST_SUBJECT), None
    detail = getattr(record, "detail", "")
    if record.exc_info and (error := record.exc_info[1]) is not None:
        trace = "".join(traceback.format_exception(loggable(error)))
        # Django's own report would be sent at any size, and not at all with a lone surrogate.
        if storable(trace, LONGEST_TRACEBACK) != trace:
            letter.exc_info, detail = None, trace
    body = "\n".join(["", *lines, detail])
    letter.stack_info = storable(body, LONGEST_TRACEBACK)
    return letter


def _send(record: logging.LogRecord) -> None:
    for handler in _mailers("django"):
        try:
            # Not `handle`, for whose lock the interpreter's exit would wait.
            if record.levelno >= handler.level and handler.filter(letter := _letter(record)):
                handler.emit(letter)
        except Exception:  # noqa: BLE001
            # Logging it could only lead back here.
            traceback.print_exc(chain=False)
