"""`runbus`'s log: the `djbus` logger, printed to stderr unless the project handles it."""

import logging
import re

from djbus.tasks.failures import LONGEST_TRACEBACK, cut

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LEVELS = (logging.WARNING, logging.INFO, logging.DEBUG)


def printable(text: str) -> str:
    """Text that cannot forge a log line or steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _one_line(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            printable(str(one)) if isinstance(one, str | Exception) else one for one in record.args
        )
    return True


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        first, _, rest = super().format(record).partition("\n")
        lines = cut(rest, LONGEST_TRACEBACK).split("\n") if rest else []
        return "\n    ".join(map(printable, [first, *lines]))


def configure(verbosity: int, role: str) -> None:
    logger = logging.getLogger("djbus")
    logger.disabled = False
    logger.addFilter(_one_line)
    if verbosity != 1 or logger.level == logging.NOTSET:
        logger.setLevel(_LEVELS[min(verbosity, 2)])
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        layout = f"%(asctime)s %(levelname)-7s {role} %(process)d: %(message)s"
        handler.setFormatter(_Formatter(layout, "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
