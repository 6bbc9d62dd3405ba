"""Listening to `logging` and to the standard streams.

A handler would get only what the loggers' levels let through, would miss a logger that does not
propagate, and would silence `logging.lastResort`. So two methods of `Logger` are wrapped instead.
Both give what they always did, and have returned before a handler runs and looks at the stack.
"""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from typing import Any

from django.conf import settings
from django.utils.log import DEFAULT_LOGGING

from djbus import compat, conf
from djbus.tasks.logs import stack, subtasks
from djbus.tasks.logs.recording import Writer, call_as, current

# These tell of a job's life, which its page shows anyway. They would give every job a log.
_FRAMEWORKS = frozenset(("djbus", compat.task_logger.name, "celery.app.trace"))
_formatter = logging.Formatter()


def _is_wanted(logger: logging.Logger, level: int) -> bool:
    wanted = conf.current().logs
    return wanted is not None and level >= wanted.level and logger.name not in _FRAMEWORKS


def _has_chosen_level(logger: logging.Logger) -> bool:
    """The root's level and Django's defaults say what reaches a console, and silence nobody."""
    while logger.parent:
        if logger.level and not _has_djangos_level(logger):
            return True
        logger = logger.parent
    return False


def _has_djangos_level(logger: logging.Logger) -> bool:
    defaults: Any = DEFAULT_LOGGING["loggers"]
    return (
        logger.name in defaults
        and logging.getLevelName(logger.level) == defaults[logger.name].get("level")
        and "level" not in (settings.LOGGING or {}).get("loggers", {}).get(logger.name, {})
    )


def _keep(writer: Writer, record: logging.LogRecord) -> None:
    try:
        parts = [record.getMessage()]
    except Exception as error:  # noqa: BLE001
        parts = [f"{record.msg} (It could not be formatted: {type(error).__name__}.)"]
    if record.exc_info and record.exc_info[0]:
        parts.append(_formatter.formatException(record.exc_info))
    if record.stack_info:
        parts.append(record.stack_info)
    writer.write(lambda lines: lines.record(record.levelname, record.name, "\n".join(parts)))


def _listening_filter(plain: Any) -> Any:
    def filter(logger: logging.Logger, record: logging.LogRecord) -> Any:
        passed = plain(logger, record)
        if passed and (writer := current.get()):
            # Nothing that goes wrong with a log may fail its job.
            with suppress(Exception):
                if _is_wanted(logger, record.levelno):
                    _keep(writer, passed if isinstance(passed, logging.LogRecord) else record)
        return passed

    return filter


def _listening_level_test(plain: Any) -> Any:
    def is_enabled(logger: logging.Logger, level: int) -> bool:
        if plain(logger, level):
            return True
        if current.get() and _is_wanted(logger, level):
            with suppress(Exception):
                is_off = logger.disabled or logger.manager.disable >= level
                is_off = is_off or _has_chosen_level(logger)
                if not is_off and (record := stack.record_being_dropped(logger, level)):
                    # The logger's filters may hide something. No handler gets the record.
                    logger.filter(record)
        return False

    return is_enabled


def _listening_write(name: str, plain: Any) -> Any:
    def write(text: Any) -> Any:
        if not (writer := current.get()):
            return plain(text)
        # A stream passes its text on to its buffer, which would keep it a second time.
        written = call_as(None, plain, text)
        with suppress(Exception):
            # A wrapper that has since replaced the stream may pass on the text of several jobs.
            is_direct = isinstance(text, str) or getattr(getattr(sys, name), "write_through", True)
            if is_direct and not stack.is_inside_handler():
                writer.write(lambda lines: lines.print(name, text))
        return written

    return write


@contextmanager
def _wrapped(owner: Any, name: str, around: Callable[[Any], Any]) -> Iterator[None]:
    plain, was_own = getattr(owner, name), name in vars(owner)
    setattr(owner, name, wrapper := wraps(plain)(around(plain)))
    try:
        yield
    finally:
        # Putting the method back would undo a wrapper that another library has added meanwhile.
        if vars(owner).get(name) is wrapper:
            setattr(owner, name, plain) if was_own else delattr(owner, name)


def listen_to(stream: Any, name: str) -> ExitStack:
    """The stream stays the same object, since handlers and commands hold on to it."""
    listening = ExitStack()
    with suppress(AttributeError, TypeError, ValueError, OSError):
        listening.enter_context(_wrapped(stream, "write", partial(_listening_write, name)))
        if not stream.write_through:
            # Text that waited in the stream would reach the buffer during another job's call.
            stream.reconfigure(write_through=True)
            listening.callback(_hold_text_again, stream)
        listening.enter_context(_wrapped(stream.buffer, "write", partial(_listening_write, name)))
    return listening


def _hold_text_again(stream: Any) -> None:
    with suppress(ValueError, OSError):
        stream.reconfigure(write_through=False)


class _Capture:
    """It is in place from the first `start` to the last `stop`. A worker never stops it."""

    def __init__(self) -> None:
        self._lock, self._users, self._installed = threading.Lock(), 0, ExitStack()

    def start(self) -> None:
        with self._lock:
            self._users += 1
            if self._users > 1 or conf.current().logs is None:
                return
            enter = self._installed.enter_context
            enter(_wrapped(logging.Logger, "filter", _listening_filter))
            enter(_wrapped(logging.Logger, "isEnabledFor", _listening_level_test))
            enter(_wrapped(threading.Thread, "start", subtasks.helping_start))
            enter(_wrapped(threading.Thread, "join", subtasks.helping_join))
            enter(_wrapped(ThreadPoolExecutor, "submit", subtasks.helping_submit))
            enter(listen_to(sys.stdout, "stdout"))
            if sys.stderr is not sys.stdout:
                enter(listen_to(sys.stderr, "stderr"))

    def stop(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._installed.close()

    __enter__, __exit__ = start, stop


capture = _Capture()
