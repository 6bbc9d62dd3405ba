"""The two ways into the runtime: as the supervisor, and as one of its children."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace

from django.db import OperationalError, connections

from djbus import conf
from djbus.conf import revision
from djbus.conf.schema import WorkerGroup
from djbus.db.caller import Caller
from djbus.exceptions import BusError, NotConfigured
from djbus.runtime import banner, child, logs, manifest
from djbus.runtime.bell import Bell
from djbus.runtime.board import nameless_file
from djbus.runtime.isolation import Solo
from djbus.runtime.launch import Orders
from djbus.runtime.scheduler import Scheduler
from djbus.runtime.supervisor import Supervisor
from djbus.runtime.worker import Worker

logger = logging.getLogger("djbus")

ROLES: dict[str, type[child.ChildLoop]] = {"worker": Worker, "scheduler": Scheduler, "solo": Solo}


def serve_as_child() -> None:
    orders = Orders.received()
    if orders is None:
        raise BusError("--child is for the processes that runbus starts by itself.")
    child.prepare(orders)
    ROLES[orders.role](orders).serve()


def supervise(
    command: tuple[str, ...],
    group: WorkerGroup | None,
    say: Callable[[str], None],
    *,
    verbosity: int,
    burst: bool,
) -> None:
    """Run until stopped. `command` starts this program again; `group` replaces WORKERS."""
    found, entries = revision.find(), manifest.read()
    # Children get the entries as they were read here. As written, they might not pickle.
    settings = replace(conf.current(), deploy_tasks={}, recurring_tasks={})
    orders = Orders(
        command=command,
        settings=replace(settings, workers=(group,)) if group else settings,
        database_names={one: connections[one].settings_dict["NAME"] for one in connections},
        schema=_reach_database(),
        revision=found.name if found else "",
        verbosity=verbosity,
        host_lock=nameless_file(),
        declared=entries.declared,
        burst=burst,
    )
    logs.configure(verbosity, "supervisor")
    bell = Bell()
    supervisor = Supervisor(orders, bell, burst=burst)
    with bell.on_stop_signal(supervisor.request_stop):
        if verbosity:
            say(banner.compose(orders, found, burst=burst))
        for fault in entries.faults:
            logger.warning("An entry is skipped: %s", fault)
        _let_go_of_connections()
        supervisor.run()
    bell.close()
    os.close(orders.host_lock)
    if supervisor.failure:
        raise BusError(supervisor.failure)


def _reach_database() -> str:
    caller = Caller()
    try:
        schema = caller.schema()
        caller.connection.ensure_connection()
    except OperationalError as error:
        raise BusError(f"The database {caller.alias!r} cannot be reached: {error}") from error
    if caller.connection.connection.info.server_version < 150000:
        raise NotConfigured(f"djbus needs PostgreSQL 15 or newer; {caller.alias!r} is older.")
    if caller.connection.in_atomic_block:
        raise BusError(
            "runbus cannot run inside a transaction, whose jobs no worker would see. "
            "In a TestCase, use djbus.testing.drain()."
        )
    return schema


def _let_go_of_connections() -> None:
    for connection in connections.all(initialized_only=True):
        connection.close()
        if hasattr(connection, "close_pool"):
            connection.close_pool()
