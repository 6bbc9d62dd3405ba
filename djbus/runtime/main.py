"""The two ways into the runtime: as the supervisor, and as one of its children."""

import logging
import os
import selectors
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from django.db import OperationalError, connections

from djbus import conf
from djbus.conf import revision
from djbus.conf.schema import WorkerGroup
from djbus.db.caller import Caller
from djbus.exceptions import BusError, NotConfigured, NotMigrated
from djbus.runtime import banner, child, logs, manifest, reloader, system
from djbus.runtime.bell import Bell
from djbus.runtime.board import nameless_file
from djbus.runtime.isolation import Solo
from djbus.runtime.launch import Orders
from djbus.runtime.scheduler import Scheduler
from djbus.runtime.worker import Worker

logger = logging.getLogger("djbus")

ROLES: dict[str, type[child.ChildLoop]] = {"worker": Worker, "scheduler": Scheduler, "solo": Solo}
_LONGEST_WAIT = 2.0


class Launch(NamedTuple):
    """What `runbus` was asked for."""

    # It starts this program again.
    command: tuple[str, ...]
    groups: tuple[WorkerGroup, ...]
    has_scheduler: bool = True
    burst: bool = False
    verbosity: int = 1
    log_format: str = "text"
    health: tuple[str, int] | None = None
    is_reloaded: bool = False
    sets_title: bool = False


def serve_as_child() -> None:
    orders = Orders.received()
    if orders is None:
        raise BusError("--child is for the processes that runbus starts by itself.")
    child.prepare(orders)
    ROLES[orders.role](orders).serve()


def supervise(launch: Launch, say: Callable[[str], None]) -> None:
    """Run until stopped."""
    # Here, so that children do not import them.
    from djbus.runtime.probes import Probes
    from djbus.runtime.supervisor import Supervisor

    found, entries = revision.find(), manifest.read()
    logs.configure(launch.verbosity, "supervisor", launch.log_format)
    if launch.sets_title:
        system.set_title("supervisor")
    probes = Probes(*launch.health) if launch.health else None
    bell, stops = Bell(), list[None]()
    if launch.is_reloaded:
        reloader.when_let_go(lambda: stops.append(None))
    with bell.on_stop_signal(lambda: stops.append(None)):
        if (schema := _await_database(bell, stops, patiently=not launch.burst)) is None:
            return
        # Children get the entries as they were read here. As written, they might not pickle.
        settings = replace(
            conf.current(), workers=launch.groups, deploy_tasks={}, recurring_tasks={}
        )
        orders = Orders(
            command=launch.command,
            settings=settings,
            database_names={one: connections[one].settings_dict["NAME"] for one in connections},
            schema=schema,
            revision=found.name if found else "",
            verbosity=launch.verbosity,
            host_lock=nameless_file(),
            declared=entries.declared,
            burst=launch.burst,
            log_format=launch.log_format,
            has_scheduler=launch.has_scheduler,
        )
        supervisor = Supervisor(orders, bell, stops)
        if probes:
            probes.checks.update({"/livez": supervisor.liveness, "/readyz": supervisor.readiness})
        if launch.verbosity:
            text = banner.compose(orders, found, probes.url if probes else None)
            say(text) if launch.log_format == "text" else logger.info(
                "Started.", extra={"detail": text}
            )
        for fault in entries.faults:
            logger.warning("An entry is skipped: %s", fault)
        _let_go_of_connections()
        supervisor.run()
    bell.close()
    os.close(orders.host_lock)
    if supervisor.failure:
        raise BusError(supervisor.failure)


def _await_database(bell: Bell, stops: list[None], *, patiently: bool) -> str | None:
    """djbus's schema, or None if told to stop first."""
    told, wait = "", 0.1
    while not stops:
        try:
            return _reach_database()
        except (OperationalError, NotMigrated) as error:
            why = " ".join(str(error).split())
            if isinstance(error, OperationalError):
                why = f"The database {conf.current().database!r} cannot be reached: {why}"
            if not patiently:
                raise BusError(why) from error
        if why != told:
            logger.warning("Waiting for the database. %s", told := why)
        _let_go_of_connections()
        with selectors.DefaultSelector() as selector:
            selector.register(bell, selectors.EVENT_READ)
            selector.select(wait := min(wait * 2, _LONGEST_WAIT))
    return None


def _reach_database() -> str:
    caller = Caller()
    schema = caller.schema()
    caller.connection.ensure_connection()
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
