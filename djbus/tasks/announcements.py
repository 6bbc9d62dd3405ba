"""Sending signals, and knowing when nobody would hear them.

A TaskResult and Django's signals cost more than the database does for a short job, and Django's
own receivers only write log lines that the default handlers drop.
"""

import logging
from typing import Any

from django.dispatch import Signal

from djbus import compat

logger = logging.getLogger("djbus")

_signals = compat.task_signals
_ENQUEUED, _STARTED, _FINISHED = (
    id(getattr(_signals, f"log_task_{step}")) for step in ("enqueued", "started", "finished")
)


def _heard(signal: Signal, built_in: int) -> bool:
    receivers = signal.receivers
    try:
        return len(receivers) > 1 or bool(
            receivers[0][0][0] != built_in or compat.task_logger.level
        )
    except IndexError:
        return False


def enqueues_are_heard() -> bool:
    return _heard(_signals.task_enqueued, _ENQUEUED)


def runs_are_heard() -> bool:
    return _heard(_signals.task_started, _STARTED) or _heard(_signals.task_finished, _FINISHED)


def send(signal: Signal, result: "compat.TaskResult[..., Any]", **facts: Any) -> None:
    send_about(f"job {result.id}", signal, task_result=result, **facts)


def send_about(subject: str, signal: Signal, **facts: Any) -> None:
    # The backend is built on this module, so it can only be reached late.
    from djbus.tasks.backend import Backend

    for receiver, answer in signal.send_robust(Backend, **facts):
        # Django logs it too, but to a logger that prints nothing unless DEBUG is on.
        if isinstance(answer, Exception):
            name = getattr(receiver, "__qualname__", type(receiver).__name__)
            logger.error("The receiver %s failed for %s.", name, subject, exc_info=answer)


def send_failed(result: "compat.TaskResult[..., Any]", error: BaseException) -> None:
    """From inside an `except` block, which is where Django's receiver finds the traceback."""
    frames = error.__traceback__
    try:
        raise error
    except BaseException:  # noqa: BLE001
        error.__traceback__ = frames or error.__traceback__
        send(_signals.task_finished, result)
