"""Any exception as text that can be stored, whatever it holds and however it behaves."""

import traceback
from pathlib import Path

from djbus.store.outcomes import Failure
from djbus.tasks.codec import UNSTORABLE

LONGEST_MESSAGE = 2000
LONGEST_TRACEBACK = 20_000
_HERE = str(Path(__file__).parent)


def class_path(error_class: type) -> str:
    return _storable(f"{error_class.__module__}.{error_class.__qualname__}", 500)


def describe(error: BaseException) -> Failure:
    path = class_path(type(error))
    try:
        message = str(error)
    except BaseException as second:  # noqa: BLE001
        message = f"(no message: its __str__ raised {type(second).__name__})"
    try:
        frames = error.__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_HERE):
            frames = frames.tb_next
        trace = "".join(traceback.format_exception(type(error), error, frames))
    except BaseException as second:  # noqa: BLE001
        trace = f"(no traceback: formatting it raised {type(second).__name__})\n{path}: {message}\n"
    return Failure(path, _storable(message, LONGEST_MESSAGE), _storable(trace, LONGEST_TRACEBACK))


def cut(text: str, longest: int) -> str:
    """Both ends of a long text: a traceback begins with its frames and ends with its error."""
    if len(text) <= longest:
        return text
    half = longest // 2 - 20
    return f"{text[:half]} [... {len(text) - 2 * half:,} characters ...] {text[-half:]}"


def _storable(text: str, longest: int) -> str:
    return UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], cut(text, longest))
