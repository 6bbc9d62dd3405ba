"""The Django connections and the locals of a thread that runs one job after another."""

import functools
import os
import threading
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from djbus import private_apis
from djbus.runtime.cleanup import forks, thread_locals
from djbus.runtime.cleanup.kept_connection import KeptConnection, Suspended
from djbus.runtime.cleanup.kept_connection import expire_all as expire_all

_Left = tuple[dict[KeptConnection, Suspended], thread_locals.Values]
_local = threading.local()


class ThreadConnections:
    """The connections of the thread that creates this object."""

    def __init__(self) -> None:
        self._kept = [KeptConnection(one) for one in connections.all(initialized_only=True)]
        self._has_new = False
        _local.owner = self
        # The main thread has what start-up left, which only its first job would see.
        thread_locals.clear()

    @staticmethod
    def of_this_thread() -> "ThreadConnections":
        owner: ThreadConnections = _local.owner
        return owner

    def adopt(self, wrapper: BaseDatabaseWrapper) -> None:
        self._kept.append(KeptConnection(wrapper))
        self._has_new = True

    def mark_for_cancel(self) -> list[Any]:
        """Give the connections whose queries another thread may cancel. No later job gets them."""
        return [raw for kept in self._kept.copy() if (raw := kept.mark_for_cancel())]

    def release(self, job: int | None = None) -> None:
        """Undo whatever the last job left behind, so that the next finds the thread as new."""
        if self._has_new:
            self._forget_strangers()
        # The locals go first, since a receiver of `connection_created` may read a tenant there.
        thread_locals.clear()
        for kept in self._kept:
            kept.release(job)

    def suspend(self) -> _Left:
        """`release`, for a job that may call again."""
        if self._has_new:
            self._forget_strangers()
        values = thread_locals.clear()
        return {kept: one for kept in self._kept if (one := kept.suspend())}, values

    def resume(self, left: _Left) -> None:
        thread_locals.put_back(left[1])
        for kept, suspended in left[0].items():
            kept.resume(suspended)

    def _forget_strangers(self) -> None:
        """A wrapper that a job made for itself, with `create_connection`, is the job's to close."""
        ours = connections.all(initialized_only=True)
        self._kept = [kept for kept in self._kept if kept.wrapper in ours]
        self._has_new = False


class Belongings:
    """What an async job has on the threads that it shares, from one sync call to the next."""

    def __init__(self) -> None:
        self._left: dict[ThreadConnections, _Left] = {}
        self._is_closed = False
        self._lock = threading.Lock()

    def enter(self, thread: ThreadConnections) -> None:
        with self._lock:
            left = self._left.pop(thread, None)
        if left:
            thread.resume(left)

    def leave(self, thread: ThreadConnections) -> None:
        left = thread.suspend()
        with self._lock:
            self._left[thread] = left
        # A call that the job did not wait for may end after it.
        if self._is_closed:
            self.close()

    def close(self) -> None:
        with self._lock:
            everything, self._left, self._is_closed = self._left, {}, True
        for by_connection, _ in everything.values():
            for suspended in by_connection.values():
                suspended.close()


@functools.cache
def install_hooks() -> None:
    for alias in connections:
        # Without health checks, Django's pool could hand a job a broken connection.
        if connections.settings[alias]["OPTIONS"].get("pool"):
            connections.settings[alias]["CONN_HEALTH_CHECKS"] = True
    private_apis.on_new_wrapper(_adopt)
    # The job that connected could otherwise go on with a session that is half set up.
    private_apis.close_connections_whose_setup_fails()
    connection_created.connect(forks.note)
    for wrapper in connections.all(initialized_only=True):
        forks.note(wrapper)
    os.register_at_fork(after_in_child=forks.disown_connections)


def _adopt(wrapper: BaseDatabaseWrapper) -> None:
    if owner := getattr(_local, "owner", None):
        owner.adopt(wrapper)
    elif wrapper.settings_dict["OPTIONS"].get("pool"):
        # A thread that a task starts shares the pool, so its session is reset as it goes back.
        KeptConnection(wrapper)
