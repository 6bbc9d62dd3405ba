"""Following a job into the threads and the asyncio tasks that it starts."""

import asyncio
import sys
import threading
from contextvars import copy_context
from functools import partial
from types import MethodType
from typing import Any

from djbus.tasks.logs.recording import Helper, call_as, current

_WAITING_MODULES = ("asyncio.tasks", "asyncio.taskgroups", "anyio._backends._asyncio")


def helping_start(plain: Any) -> Any:
    def start(thread: threading.Thread) -> None:
        if writer := current.get():
            helper, plain_run = Helper(writer), thread.run
            target = getattr(thread, "_target", None)
            vars(thread)["djbus_log"] = helper, (type(thread), getattr(target, "__code__", target))

            def run(_: threading.Thread) -> None:
                try:
                    call_as(helper, plain_run)
                finally:
                    helper.end()
                    # The cycle would keep the thread's object until the next collection.
                    vars(thread).pop("run", None)
                    vars(thread).pop("djbus_log", None)

            # Sentry takes the function out of the method, and calls it with the thread.
            thread.run = MethodType(run, thread)  # type: ignore[method-assign]
        plain(thread)

    return start


def helping_join(plain: Any) -> Any:
    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        joined, work = vars(thread).get("djbus_log", (None, None))
        if joined and not joined.is_own:
            # Threads that do the same work are joined one after another.
            for other in threading.enumerate():
                helper, its_work = vars(other).get("djbus_log", (None, None))
                if helper and its_work == work:
                    helper.note_waiter()
        plain(thread, timeout)

    return join


def helping_submit(plain: Any) -> Any:
    def submit(pool: object, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (writer := current.get()):
            return plain(pool, fn, *args, **kwargs)
        # A thread that the pool starts now serves others too, so only this call is the job's.
        return call_as(None, plain, pool, partial(call_as, writer, fn), *args, **kwargs)

    return submit


def _awaits_end(callback: Any) -> bool:
    """Other callbacks, such as a set's `discard`, are given to services too."""
    if getattr(callback, "__module__", None) in _WAITING_MODULES:
        # A job may wait for its answer or for the crash of the service, whichever comes first.
        return sys._getframe(2).f_locals.get("return_when") != asyncio.FIRST_COMPLETED
    return isinstance(getattr(callback, "__self__", None), asyncio.Task)


class Subtask(asyncio.Task[Any]):
    """Tells its helper when it is awaited, gathered, put in a group or cancelled."""

    helper: Helper | None = None

    def add_done_callback(self, fn: Any, /, *, context: Any = None) -> None:
        if self.helper and _awaits_end(fn):
            self.helper.note_waiter()
        super().add_done_callback(fn, context=copy_context() if context is None else context)

    def cancel(self, msg: Any = None) -> bool:
        if self.helper:
            self.helper.note_waiter()
        return super().cancel(msg)


def create_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> "asyncio.Task[Any]":
    """The task factory of an event loop that jobs share."""
    if options.get("context") is not None or not (writer := current.get()):
        return asyncio.Task(work, loop=loop, **options)
    helper, context = Helper(writer), copy_context()
    context.run(current.set, helper)
    task = Subtask(work, loop=loop, **{**options, "context": context})
    task.helper = helper
    task.add_done_callback(helper.end)
    return task
