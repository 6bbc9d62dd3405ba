"""A failure that Celery's tracer did not see."""

from typing import Any

from billiard.einfo import ExceptionInfo
from celery import signals


def record(
    task: Any, request: Any, error: BaseException, traceback: str | None = None, *, stores: bool
) -> None:
    """Mark the result as failed, which calls the errbacks, and send `task_failure`."""
    task.backend.mark_as_failure(request.id, error, traceback, request, store_result=stores)
    try:
        raise error
    except BaseException:  # noqa: BLE001
        info = ExceptionInfo()
    signals.task_failure.send(
        sender=task,
        task_id=request.id,
        exception=error,
        args=request.args,
        kwargs=request.kwargs,
        traceback=error.__traceback__,
        einfo=info,
    )
