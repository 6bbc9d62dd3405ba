"""The line that Django's own receiver logs on `django.tasks` for a job that has failed.

For a dead job it is an ERROR, as with Django's backends. But djbus has logged that death too, in
more detail, so Django's line goes only to the handlers that djbus's did not reach.
"""

import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from django.utils.log import AdminEmailHandler

from djbus import compat
from djbus.tasks.reporting import job_log
from djbus.tasks.serialization import errors
from djbus.tasks.serialization.secret_values import Scrubber


class FailedJob(NamedTuple):
    # False for a job that was cancelled, discarded or expired, which is no cause for alarm.
    is_dead: bool
    scrubber: Callable[[], Scrubber]


# The job whose `task_finished` is being sent.
failed: ContextVar[FailedJob | None] = ContextVar("djbus_failed", default=None)


def route(record: logging.LogRecord) -> bool:
    """The filter of Django's logger."""
    if (job := failed.get()) is None or record.funcName != "log_task_finished":
        return True
    if not job.is_dead:
        record.levelno, record.levelname, record.exc_info = logging.INFO, "INFO", None
        return compat.task_logger.isEnabledFor(logging.INFO)
    if record.exc_info and record.exc_info[1] is not None and (scrub := job.scrubber()):
        error = errors.scrubbed(record.exc_info[1], scrub)
        record.exc_info = type(error), error, record.exc_info[2]
    if not job_log.logger.isEnabledFor(logging.ERROR):
        return True
    # Calling the handlers here also passes by Sentry, which would make a second event.
    reached = [_destination(handler) for handler in _error_handlers(job_log.logger)]
    if not job_log.logger.hasHandlers() and logging.lastResort:
        reached.append(_destination(logging.lastResort))
    for handler in _error_handlers(compat.task_logger):
        if not isinstance(handler, AdminEmailHandler) and _destination(handler) not in reached:
            handler.handle(record)
    return False


def _error_handlers(logger: logging.Logger) -> Iterator[logging.Handler]:
    yield from (handler for handler in logger.handlers if handler.level <= logging.ERROR)
    if logger.propagate and logger.parent:
        yield from _error_handlers(logger.parent)


def _destination(handler: logging.Handler) -> object:
    """Two handlers may write to one file or one console."""
    return getattr(handler, "baseFilename", None) or getattr(handler, "stream", None) or handler
