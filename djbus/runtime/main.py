"""The two ways into the runtime: as the supervisor, and as one of its children."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from django.db import connections

from djbus import conf
from djbus.conf import revision
from djbus.conf.schema import WorkerGroup
from djbus.exceptions import BusError
from djbus.runtime import arrival, banner, logs, manifest, reloader
from djbus.runtime.process import child_loop, posix
from djbus.runtime.process.shared_state import nameless_file
from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.process.waker import Waker
from djbus.runtime.scheduler.scheduler import Scheduler
from djbus.runtime.worker.isolation import Solo
from djbus.runtime.worker.worker import Worker

if TYPE_CHECKING:
    from djbus.runtime.supervisor.health_server import Exporter

logger = logging.getLogger("djbus")

ROLES: dict[str, type[child_loop.ChildLoop]] = {
    "worker": Worker,
    "scheduler": Scheduler,
    "solo": Solo,
}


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
    orders = ChildConfig.received()
    if orders is None:
        raise BusError("--child is for the processes that runbus starts by itself.")
    child_loop.prepare(orders)
    ROLES[orders.role](orders).serve()


def supervise(
    launch: Launch, say: Callable[[str], None], exporter: "Exporter | None" = None
) -> None:
    """Run until stopped. `exporter` answers /metrics on the health port."""
    # Here, so that children do not import them.
    from djbus.runtime.supervisor.health_server import HealthServer
    from djbus.runtime.supervisor.supervisor import Supervisor

    found, entries = revision.find(), manifest.read()
    logs.configure(launch.verbosity, "supervisor", launch.log_format)
    if launch.sets_title:
        posix.set_title("supervisor")
    stops = list[None]()
    if launch.is_reloaded:
        reloader.when_let_go(lambda: stops.append(None))
    with ExitStack() as stack:
        bell = stack.enter_context(closing(Waker()))
        stack.enter_context(bell.on_stop_signal(lambda: stops.append(None)))
        probes = (
            stack.enter_context(HealthServer(*launch.health, exporter)) if launch.health else None
        )
        if (schema := arrival.await_database(bell, stops, patiently=not launch.burst)) is None:
            return
        # Children get the entries as they were read here. As written, they might not pickle.
        settings = replace(
            conf.current(), workers=launch.groups, deploy_tasks={}, recurring_tasks={}
        )
        orders = ChildConfig(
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
        stack.callback(os.close, orders.host_lock)
        supervisor = Supervisor(orders, bell, stops)
        if probes:
            probes.checks.update({"/livez": supervisor.liveness, "/readyz": supervisor.readiness})
        if launch.verbosity:
            text = banner.compose(orders, found, probes.url if probes else None)
            if launch.log_format == "text":
                say(text)
            else:
                logger.info("Started.", extra={"detail": text})
        for fault in entries.faults:
            logger.warning("An entry is skipped: %s", fault)
        arrival.let_go_of_connections()
        supervisor.run()
    if supervisor.failure:
        raise BusError(supervisor.failure)
