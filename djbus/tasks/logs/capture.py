"""Listening to `logging`, to the standard streams, and to the threads that a job starts.

A handler would get only what the loggers' levels let through, would miss a logger that does not
propagate, and would silence `logging.lastResort`. So two methods of `Logger` are wrapped instead.
Both give what they always did, and have returned before a handler runs and looks at the stack.
"""

import asyncio
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import partial, wraps
from typing import Any

from djbus import compat, conf
from djbus.tasks.logs import stack
from djbus.tasks.logs.recording import Helper, Writer, current

# These tell of a job's life, which its page shows anyway. They would give every job a log.
_FRAMEWORKS = frozenset(("djbus", compat.task_logger.name, "celery.app.trace"))
_formatter = logging.Formatter()


def _is_wanted(logger: logging.Logger, level: int) -> bool:
    wanted = conf.current().logs
    return wanted is not None and level >= wanted.level and logger.name not in _FRAMEWORKS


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
                if not is_off and (record := stack.record_being_dropped(logger, level)):
                    # The logger's filters may hide something. No handler gets the record.
                    logger.filter(record)
        return False

    return is_enabled


def _listening_write(name: str, plain: Any) -> Any:
    def write(text: str) -> Any:
        written = plain(text)
        if (writer := current.get()) and not stack.is_inside_handler():
            with suppress(Exception):
                writer.write(lambda lines: lines.print(name, text))
        return written

    return write


def _as(writer: Writer | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current.set(writer)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)


def _helping_start(plain: Any) -> Any:
    def start(thread: threading.Thread) -> None:
        if writer := current.get():
            helper, plain_run = Helper(writer.log), thread.run

            def run() -> None:
                try:
                    _as(helper, plain_run)
                finally:
                    helper.end()
                    # The cycle would keep the thread's object until the next collection.
                    vars(thread).pop("run", None)

            thread.run = run  # type: ignore[method-assign]
        plain(thread)

    return start


def _helping_submit(plain: Any) -> Any:
    def submit(pool: object, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (writer := current.get()):
            return plain(pool, fn, *args, **kwargs)
        # A thread that the pool starts now serves others too, so only this call is the job's.
        return _as(None, plain, pool, partial(_as, writer, fn), *args, **kwargs)

    return submit


def create_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> "asyncio.Task[Any]":
    """The task factory of an event loop that jobs share."""
    if options.get("context") is not None or not (writer := current.get()):
        return asyncio.Task(work, loop=loop, **options)
    helper, context = Helper(writer.log), copy_context()
    context.run(current.set, helper)
    task = asyncio.Task(work, loop=loop, **{**options, "context": context})
    task.add_done_callback(helper.end)
    return task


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


def listen_to(stream: object, name: str) -> ExitStack:
    """The stream stays the same object, since handlers and commands hold on to it."""
    listening = ExitStack()
    with suppress(AttributeError, TypeError):
        listening.enter_context(_wrapped(stream, "write", partial(_listening_write, name)))
    return listening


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
            enter(_wrapped(threading.Thread, "start", _helping_start))
            enter(_wrapped(ThreadPoolExecutor, "submit", _helping_submit))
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
