"""Trying the queries of steps again while the database is away."""

import time
from collections.abc import Callable
from typing import TypeVar

from django.db import InterfaceError, OperationalError

from djbus import conf
from djbus.db.caller import Caller
from djbus.tasks.execution import blame

T = TypeVar("T")

_FIRST_RETRY = 0.05


def patiently(write: Callable[[Caller], T]) -> T:
    """Outlast a lost connection for a lease, since the step's work would otherwise run again."""
    caller, deadline, pause = Caller(), None, _FIRST_RETRY
    while True:
        try:
            with blame.own_queries():
                return write(caller)
        except (OperationalError, InterfaceError):
            deadline = deadline or time.monotonic() + conf.current().lease
            if caller.connection.in_atomic_block or time.monotonic() > deadline:
                raise
        caller.connection.close()
        time.sleep(pause)
        pause = min(pause * 2, 1)
