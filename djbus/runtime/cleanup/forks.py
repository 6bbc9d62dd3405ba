"""A child that a task forks opens its own connections, and leaves its parent's alone."""

import contextlib
import os
from typing import Any
from weakref import WeakValueDictionary

import psycopg
from django.db.backends.base.base import BaseDatabaseWrapper

from djbus import private_apis
from djbus.store.fleet import task_sessions

_wrappers: WeakValueDictionary[int, BaseDatabaseWrapper] = WeakValueDictionary()
_sockets: WeakValueDictionary[int, psycopg.Connection[Any]] = WeakValueDictionary()
# A child keeps what it inherited, since some drivers say goodbye to the server when collected.
_inherited: list[object] = []


def note(connection: BaseDatabaseWrapper, **kwargs: Any) -> None:
    """Receives `connection_created`."""
    _wrappers[id(connection)] = connection
    if isinstance(raw := connection.connection, psycopg.Connection):
        _sockets[id(raw)] = raw


def disown_connections() -> None:
    """Call this in the child."""
    _inherited.append(private_apis.take_pools())
    # The child may outlive its worker, and must not then be taken for a lost one's task.
    task_sessions.names.clear()
    # An inherited cursor must not reach the server, and the server must see the parent's death.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for raw in list(_sockets.values()):
        _inherited.append(raw)
        with contextlib.suppress(psycopg.Error):
            os.dup2(nowhere, raw.fileno(), inheritable=False)
    os.close(nowhere)
    _sockets.clear()
    for wrapper in list(_wrappers.values()):
        if not getattr(wrapper, "is_in_memory_db", bool)():
            _inherited.append(wrapper.connection)
            wrapper.connection = None
            private_apis.forget_transaction(wrapper)
            private_apis.commit_hooks(wrapper).clear()
