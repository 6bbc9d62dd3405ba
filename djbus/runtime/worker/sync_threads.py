"""The threads beside an event loop, which run its jobs' sync code."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from djbus import private_apis
from djbus.runtime.process.connections import ThreadConnections
from djbus.runtime.process.job_slot import JobSlot

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Calls:
    """The sync calls of one job that have not ended, and the connections of those that run."""

    slot: JobSlot
    futures: set[Future[Any]] = field(default_factory=set)
    connections: set[ThreadConnections] = field(default_factory=set)


calls_of_job: ContextVar[Calls | None] = ContextVar("djbus_calls", default=None)


class SyncThreads(ThreadPoolExecutor):
    """A pool whose threads keep their Django connections, and clean them after every call."""

    def __init__(self, threads: int | None, name: str) -> None:
        super().__init__(threads, name, initializer=ThreadConnections)
        self.sync_context = private_apis.new_sync_context(self)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        calls = calls_of_job.get()

        def call() -> T:
            connections = ThreadConnections.of_this_thread()
            if calls:
                calls.connections.add(connections)
            try:
                return function(*args, **kwargs)
            finally:
                if calls:
                    calls.connections.discard(connections)
                    calls.slot.await_cancel()
                connections.release()

        future = super().submit(call)
        if calls:
            calls.futures.add(future)
            future.add_done_callback(calls.futures.discard)
        return future
