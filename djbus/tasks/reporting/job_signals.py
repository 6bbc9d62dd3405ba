"""Sending signals, and knowing when they have no receivers.

A TaskResult and Django's signals cost more than the database does for a short job, and Django's
own receivers only write log lines that the default handlers drop.
"""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from threading import get_ident
from typing import Any

from asgiref.sync import async_to_sync
from django.dispatch import Signal

from djbus import compat, signals
from djbus.db.caller import Caller
from djbus.private_apis import can_hook_commit, has_receiver_besides, is_in_test_case, receivers_of
from djbus.tasks import results
from djbus.tasks.reporting import django_log, job_log, job_secrets
from djbus.tasks.serialization import errors
from djbus.tasks.serialization.secret_values import Scrubber

_signals = compat.task_signals
# While an item of a chunk is announced, this hides the secrets of its neighbours too.
chunk_scrubber: ContextVar[Scrubber | None] = ContextVar("djbus_chunk_scrubber", default=None)
# Errors of this class in a receiver are only logged. Outside `runbus`, Ctrl-C and `sys.exit` must
# get through.
_contained: type[BaseException] = Exception
# A thread that gives its receivers a deadline puts its stand-in for `call_receiver` under its id.
timed_callers: dict[int, Callable[[Callable[[], Any], bool], None]] = {}


def contain_every_error() -> None:
    global _contained
    _contained = BaseException


def enqueues_have_receivers() -> bool:
    """Django's built-in receivers count only if the project has set the level of their logger."""
    return bool(compat.task_logger.level) or has_receiver_besides(
        _signals.task_enqueued, _signals.log_task_enqueued
    )


def runs_have_receivers() -> bool:
    return (
        bool(compat.task_logger.level)
        or has_receiver_besides(_signals.task_started, _signals.log_task_started)
        or has_receiver_besides(_signals.task_finished, _signals.log_task_finished)
    )


def at_commit(action: Callable[[], None]) -> None:
    """Act when the caller's transaction commits, or at once if Django will commit none."""
    connection = Caller().connection
    will_commit = connection.in_atomic_block and can_hook_commit(connection)
    if will_commit and not is_in_test_case(connection):
        connection.on_commit(action)
    else:
        action()


def send(signal: Signal, result: "compat.TaskResult[..., Any]", **facts: Any) -> None:
    send_now(f"job {result.id}", signal, task_result=result, **facts)


def send_about(subject: str, signal: Signal, **facts: Any) -> None:
    """Send a signal that has no `task_result`, when the caller's transaction commits."""
    if signal.receivers:
        at_commit(partial(send_now, subject, signal, **facts))


def send_now(subject: str, signal: Signal, **facts: Any) -> None:
    """Unlike `send_robust`, it survives `sys.exit` and a failing receiver that has no name."""
    backend = results.sender_for(facts.get("task_result"))
    plain, awaited = receivers_of(signal, backend)
    call = timed_callers.get(get_ident(), call_receiver)
    for receiver in plain + awaited:
        try:
            call(partial(receiver, signal=signal, sender=backend, **facts), receiver in awaited)
        except _contained as error:
            if not isinstance(error, Exception) and type(error).__module__.startswith("djbus."):
                # A worker is interrupting the task that caused the signal.
                raise
            name = job_log.literal(getattr(receiver, "__qualname__", type(receiver).__name__))
            template = f"The receiver {name} failed for %s. %s"
            message = errors.describe(error).message
            shown = job_log.raised(error) or errors.loggable(error)
            result = facts.get("task_result")
            scrub = _scrubber(result) if result else job_secrets.of_events(facts.get("event"))
            extra = {job_log.SCRUBBER: scrub} if scrub else {}
            job_log.write(logging.ERROR, template, subject, message, exc_info=shown, extra=extra)


def call_receiver(receiver: Callable[[], Any], is_async: bool) -> None:
    async def wait() -> None:
        await receiver()

    (async_to_sync(wait) if is_async else receiver)()


def _scrubber(result: "compat.TaskResult[..., Any]") -> Scrubber:
    call = (result.args, result.kwargs)
    return chunk_scrubber.get() or job_secrets.scrubber(result.task.module_path, call)


def send_died(result: "compat.TaskResult[..., Any]", error: BaseException, cause: str) -> None:
    send(signals.job_died, result, error=error, cause=cause)
    send_failed(result, error, is_dead=True)


def send_discarded(result: "compat.TaskResult[..., Any]", error: BaseException) -> None:
    """Announce a job whose error is in its `discard_on`."""
    send(signals.job_discarded, result, error=error)
    send_failed(result, error)


def send_failed(
    result: "compat.TaskResult[..., Any]", error: BaseException, *, is_dead: bool = False
) -> None:
    """Send `task_finished` in an `except` block, where Django's receiver finds the traceback."""
    frames = error.__traceback__
    token = django_log.failed.set(django_log.FailedJob(is_dead, partial(_scrubber, result)))
    try:
        raise error
    except BaseException:  # noqa: BLE001
        error.__traceback__ = frames or error.__traceback__
        send(_signals.task_finished, result)
    finally:
        django_log.failed.reset(token)
