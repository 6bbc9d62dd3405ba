"""What the stack tells about `logging`, which has no hook for either question.

This relies on the names of its methods and their parameters, which `tests/logs` tries.
"""

import logging
import sys
from types import FrameType

_LOGGING = vars(logging)
_METHODS = frozenset(("debug", "info", "warning", "error", "critical", "log"))
# A handler such as Rich's prints from this many calls below `handle`, at most.
_DEEPEST = 16


def record_being_dropped(logger: logging.Logger, level: int) -> logging.LogRecord | None:
    """The record that a call such as `info` would have made, had `isEnabledFor` allowed it.

    Call it from `isEnabledFor`. It gives None if other code has merely asked about the level.
    """
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals is _LOGGING and frame.f_code.co_name == "isEnabledFor":
        frame = frame.f_back
    if not (frame and frame.f_globals is _LOGGING and frame.f_code.co_name in _METHODS):
        return None
    owner, message, args, given = (frame.f_locals[one] for one in ("self", "msg", "args", "kwargs"))
    options = dict(given)
    while isinstance(owner, logging.LoggerAdapter):
        message, processed = owner.process(message, options)
        owner, options = owner.logger, dict(processed)
    if isinstance(raised := options.get("exc_info"), BaseException):
        raised = type(raised), raised, raised.__traceback__
    elif raised and not isinstance(raised, tuple):
        raised = sys.exc_info()
    record = logging.LogRecord(logger.name, level, "", 0, message, args, raised or None)
    for name, value in (options.get("extra") or {}).items():
        vars(record).setdefault(name, value)
    return record


def is_inside_handler() -> bool:
    """Whether a handler is writing, and so repeats a record that is kept already."""
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_DEEPEST):
        if frame is None:
            break
        if frame.f_globals is _LOGGING and frame.f_code.co_name == "handle":
            return True
        frame = frame.f_back
    return False
