"""The two ways into the runtime: as the supervisor, and as one of its children."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from django.db import connections
from django.utils.module_loading import import_string

from djbus import conf
from djbus.conf import revision
from djbus.conf.schema import WorkerGroup
from djbus.exceptions import BusError
from djbus.runtime import extension, logs
from djbus.runtime.process import child_loop, fork, posix
from djbus.runtime.process.shared_state import nameless_file
from djbus.runtime.process.sockets import Waker
from djbus.runtime.process.spawn import ChildConfig, orphans_killed_at_death, time_to_leave
from djbus.runtime.process.stop_request import StopRequest

if TYPE_CHECKING:
    from djbus.runtime.supervisor.health_server import Exporter

logger = logging.getLogger("djbus")

# A process imports only its own role's code.
_ROLES = {
    "worker": "djbus.runtime.worker.worker.Worker",
    "scheduler": "djbus.runtime.scheduler.scheduler.Scheduler",
    "solo": "djbus.runtime.worker.isolation.Solo",
}


class Launch(NamedTuple):
    """What `runbus` was asked for."""

    # The command line that starts this program again, as a child.
    command: tuple[str, ...]
    groups: tuple[WorkerGroup, ...]
    has_scheduler: bool = True
    burst: bool = False
    verbosity: int = 1
    log_format: str = "text"
    health: tuple[str, int] | None = None
    is_reloaded: bool = False
    # The process was started to be `runbus`, and ends with it.
    sets_title: bool = False


def serve_as_child() -> None:
    config = ChildConfig.received()
    if config is None:
        raise BusError("--child is for the processes that runbus starts by itself.")
    _serve(config)


def _serve_as_fork(descriptors: list[int]) -> None:
    _serve(ChildConfig.received_by_fork(descriptors))


def _serve(config: ChildConfig) -> None:
    role: type[child_loop.ChildLoop] = import_string(_ROLES[config.role])
    child_loop.prepare(config)
    role(config).serve()
    extension.current().stop_child(config.role)


def supervise(
    launch: Launch, print_banner: Callable[[str], None], exporter: "Exporter | None" = None
) -> None:
    """Run until stopped. `exporter` answers /metrics on the health port."""
    # Imported here, since children start faster without them.
    from djbus.runtime import banner, database_wait, manifest, reloader
    from djbus.runtime.supervisor.health_server import HealthServer
    from djbus.runtime.supervisor.supervisor import Supervisor

    code_revision, entries = revision.find(), manifest.read()
    with ExitStack() as stack:
        scheduler = None
        # A script that calls `runbus` may hold anything, so only the command itself is forked.
        if launch.has_scheduler and launch.sets_title:
            database_wait.close_connections()
            scheduler = stack.enter_context(fork.waiting(_serve_as_fork))
        logs.configure(launch.verbosity, "supervisor", launch.log_format)
        if launch.sets_title:
            posix.set_title("supervisor")
        stop = StopRequest()
        if launch.is_reloaded:
            reloader.follow(stop)
        waker = stack.enter_context(closing(Waker()))
        stack.enter_context(waker.on_stop_signal(stop.on_signal, until_exit=launch.sets_title))
        server = launch.health and stack.enter_context(HealthServer(*launch.health, exporter))
        schema = database_wait.await_database(waker, stop, retry=not launch.burst)
        if schema is None:
            return
        # Entries as the settings spell them might not pickle, so children get `declared` instead.
        settings = replace(
            conf.current(), workers=launch.groups, deploy_tasks={}, recurring_tasks={}
        )
        config = ChildConfig(
            command=launch.command,
            settings=settings,
            database_names={one: connections[one].settings_dict["NAME"] for one in connections},
            schema=schema,
            revision=code_revision.name if code_revision else "",
            verbosity=launch.verbosity,
            host_lock=nameless_file(),
            host_mark=stack.enter_context(orphans_killed_at_death(time_to_leave(settings))),
            declared=entries.declared,
            burst=launch.burst,
            log_format=launch.log_format,
            has_scheduler=launch.has_scheduler,
            fork=scheduler,
        )
        stack.callback(os.close, config.host_lock)
        supervisor = Supervisor(config, waker, stop)
        if server:
            server.checks.update({"/livez": supervisor.liveness, "/readyz": supervisor.readiness})
        if launch.verbosity:
            text = banner.compose(config, code_revision, server.url if server else None)
            if launch.log_format == "text":
                print_banner(text)
            else:
                logger.info("Started.", extra={"detail": text})
        for fault in entries.faults:
            logger.warning("An entry is skipped: %s", fault)
        extension.current().start_supervisor(launch.groups)
        database_wait.close_connections()
        supervisor.run()
    if supervisor.failure:
        raise BusError(supervisor.failure)
