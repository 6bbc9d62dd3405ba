"""`runbus`'s log: the `djbus` logger, printed to stderr unless the project handles it."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

from djbus.runtime import admin_mail
from djbus.tasks.reporting import job_signals
from djbus.tasks.serialization.errors import LONGEST_TRACEBACK, cut

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FACTS = (*admin_mail.JOB_FIELDS, "duration", "detail")
_LEVELS = (logging.WARNING, logging.INFO, logging.DEBUG)


def printable(text: str) -> str:
    """Escape control characters, with which text could forge a log line or steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _escape_arguments(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            printable(str(one)) if isinstance(one, str | Exception) else one for one in record.args
        )
    return True


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        detail = getattr(record, "detail", "")
        first, _, rest = f"{super().format(record)}\n{detail}".rstrip("\n").partition("\n")
        lines = cut(rest, LONGEST_TRACEBACK).split("\n") if rest else []
        return "\n    ".join(map(printable, [first, *lines]))


class _JsonFormatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "role": self._role,
            "pid": record.process,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in _FACTS if hasattr(record, name)},
        }
        if record.exc_info:
            line["exception"] = cut(self.formatException(record.exc_info), LONGEST_TRACEBACK)
        return json.dumps(line, default=str)


def _console_handlers(logger: logging.Logger) -> list[logging.Handler]:
    streams = (sys.stdout, sys.stderr)
    return [one for one in logger.handlers if getattr(one, "stream", None) in streams]


def _log_as_json(logger: logging.Logger, role: str) -> None:
    """What the project's handlers print becomes JSON too, as do other loggers' warnings."""
    root = logging.getLogger()
    logging.captureWarnings(capture=True)
    if not (logger.propagate or _console_handlers(logger)):
        logger.addHandler(logging.StreamHandler())
    if not _console_handlers(root):
        root.addHandler(fallback := logging.StreamHandler())
        needs_it = not _console_handlers(logger)
        fallback.addFilter(
            lambda one: needs_it if one.name == logger.name else one.levelno >= logging.WARNING
        )
    for owner in (root, *root.manager.loggerDict.values()):
        for handler in _console_handlers(owner) if isinstance(owner, logging.Logger) else ():
            handler.setFormatter(_JsonFormatter(role))


def configure(verbosity: int, role: str, log_format: str = "text") -> None:
    logger = logging.getLogger("djbus")
    logger.disabled = False
    logger.filters[:0] = [] if _escape_arguments in logger.filters else [_escape_arguments]
    admin_mail.send_in_background()
    job_signals.contain_every_error()
    if verbosity != 1 or logger.level == logging.NOTSET:
        logger.setLevel(_LEVELS[min(verbosity, 2)])
    if log_format == "json":
        _log_as_json(logger, role)
    elif not logger.hasHandlers():
        handler = logging.StreamHandler()
        layout = f"%(asctime)s %(levelname)-7s {role} %(process)d: %(message)s"
        handler.setFormatter(_Formatter(layout, "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
