"""Any exception as text that can be stored, whatever it holds and however it behaves."""

import contextlib
import gc
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any

from djbus.exceptions import BusError, Retry
from djbus.store.outcomes import Failure
from djbus.tasks.serialization.codec import UNSTORABLE
from djbus.tasks.serialization.redaction import without_digest

LONGEST_MESSAGE = 2000
LONGEST_TRACEBACK = 20_000
# The modules that call a task. A stored traceback begins below their frames.
_CALLERS = ("djbus.tasks.", "djbus.contrib.celery.", "celery.app.", "contextlib")
_MAIN_THREAD_HINT = (
    'To give a sync task the main thread, serve its queue with a worker group that has "threads": 1'
    ' and no "coroutines".'
)


def class_path(error_class: type) -> str:
    return storable(f"{error_class.__module__}.{error_class.__qualname__}", 500)


def module_of(frames: TracebackType) -> str:
    return str(frames.tb_frame.f_globals.get("__name__"))


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException as second:  # noqa: BLE001
        return f"(no message: its __str__ raised {type(second).__name__})"


def _behind_retry(error: BaseException) -> BaseException:
    """A `Retry` only says when to go on. What went wrong is the error that the task had caught."""
    if not isinstance(error, Retry):
        return error
    if error.__suppress_context__:
        return error if error.__cause__ is None else error.__cause__
    # Under `inline`, the context may be an error that the enqueuer is handling.
    caught = error.__context__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if caught is not None and caught.__traceback__ and caught.__traceback__.tb_frame in frames:
        return caught
    return error


def describe(error: BaseException, scrub: Callable[[str], str] = without_digest) -> Failure:
    """`scrub` sees the whole text, since a cut could leave half of a secret."""
    subject = _behind_retry(error)
    path, message = class_path(type(subject)), _message(subject)
    frames = error.__traceback__
    while frames and frames.tb_next and module_of(frames).startswith(_CALLERS):
        frames = frames.tb_next
    try:
        trace = "".join(traceback.format_exception(type(error), error, frames))
    except BaseException:  # noqa: BLE001
        lines = "".join(traceback.format_tb(frames))
        trace = f"Traceback (most recent call last):\n{lines}{path}: {message}\n"
    if type(error) is ValueError and "only works in main thread" in message:
        message, trace = f"{message}. {_MAIN_THREAD_HINT}", f"{trace}{_MAIN_THREAD_HINT}\n"
    message, trace = scrub(message), scrub(trace)
    return Failure(path, storable(message, LONGEST_MESSAGE), storable(trace, LONGEST_TRACEBACK))


def loggable(error: BaseException) -> BaseException:
    """The error, or a substitute with its frames if formatting it would raise inside `logging`."""
    try:
        traceback.TracebackException(type(error), error, None, lookup_lines=False)
    except BaseException:  # noqa: BLE001
        failure = describe(error)
        substitute = BusError(f"{failure.error_class}: {failure.message}")
        return substitute.with_traceback(error.__traceback__)
    return error


def release_locals(error: BaseException) -> None:
    """Free the variables of the frames that an error, and those behind it, passed through.

    The frames form cycles with the error, which the garbage collector may leave for a long time.
    """
    waiting: list[BaseException | None] = [error]
    seen = set()
    while waiting:
        if (one := waiting.pop()) is None or id(one) in seen:
            continue
        seen.add(id(one))
        waiting += [one.__cause__, one.__context__]
        if isinstance(one, BaseExceptionGroup):
            waiting += one.exceptions
        for frame, _ in traceback.walk_tb(one.__traceback__):
            # The collector tracks only frames that have ended. Clearing that of a suspended
            # coroutine, which other jobs may share, would close it.
            if gc.is_tracked(frame):
                with contextlib.suppress(RuntimeError):
                    frame.clear()
                # Before Python 3.13 a frame keeps a copy of its variables for whoever read them,
                # as Django's error mail does. Reading them again empties the copy.
                frame.f_locals  # noqa: B018


def scrubbed(error: BaseException, scrub: Callable[[str], str]) -> BaseException:
    """The error, or a copy with its name, frames and causes if `scrub` changes its text.

    The frames lose their variables, which an error tracker such as Sentry would send.
    """
    release_locals(error)
    text = "".join(traceback.format_exception(error))
    return error if scrub(text) == text else _copy(error, scrub, {})


def _copy(
    error: BaseException, scrub: Callable[[str], str], made: dict[int, Exception]
) -> Exception:
    if id(error) in made:
        return made[id(error)]
    kind = type(error)
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    copy: Exception
    if isinstance(error, BaseExceptionGroup):
        members = [_copy(one, scrub, made) for one in error.exceptions]
        group: type[ExceptionGroup[Any]] = type(kind.__name__, (ExceptionGroup,), names)
        copy = group(scrub(error.message), members)
    else:
        plain: type[Exception] = type(kind.__name__, (Exception,), names)
        copy = plain(scrub(_message(error)))
    made[id(error)] = copy
    for note in getattr(error, "__notes__", None) or ():
        copy.add_note(scrub(str(note)))
    if error.__cause__ is not None:
        copy.__cause__ = _copy(error.__cause__, scrub, made)
    elif error.__context__ is not None and not error.__suppress_context__:
        copy.__context__ = _copy(error.__context__, scrub, made)
    copy.__traceback__ = error.__traceback__
    return copy


def cut(text: str, longest: int) -> str:
    """Both ends of a long text: a traceback begins with its frames and ends with its error."""
    if len(text) <= longest:
        return text
    half = longest // 2 - 20
    return f"{text[:half]} [... {len(text) - 2 * half:,} characters ...] {text[-half:]}"


def storable(text: str, longest: int) -> str:
    return UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], cut(text, longest))
