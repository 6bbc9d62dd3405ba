"""Celery's worker and beat signals, sent from the processes of `runbus`."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from celery import signals
from celery.utils.log import task_logger
from celery.utils.nodenames import default_nodename

import djbus.signals
from djbus.conf.schema import WorkerGroup


@dataclass(eq=False)
class _Sender:
    """What a receiver gets in place of Celery's worker, consumer or beat service."""

    app: Any
    hostname: str
    concurrency: int = 0


def start_supervisor(app: Any, groups: Sequence[WorkerGroup]) -> None:
    worker = _initialize(app, groups)
    name = worker.hostname

    def stopped() -> None:
        app.loader.shutdown_worker()
        signals.worker_shutdown.send(sender=worker)

    _on(djbus.signals.supervisor_started, lambda: signals.worker_ready.send(sender=worker))
    _on(
        djbus.signals.supervisor_draining,
        lambda: signals.worker_shutting_down.send(name, sig="SIGTERM", how="Warm", exitcode=0),
    )
    _on(djbus.signals.supervisor_stopped, stopped)


def start_worker(app: Any, group: WorkerGroup) -> None:
    """A child of prefork inherits what its parent set up. This one is no fork, so it repeats it."""
    worker = _initialize(app, [group])
    app.loader.init_worker_process()
    signals.worker_process_init.send(sender=worker.hostname)


def stop_worker() -> None:
    signals.worker_process_shutdown.send(default_nodename(None), pid=os.getpid(), exitcode=0)


def start_beat(app: Any) -> None:
    _set_up_logging(app)
    signals.beat_init.send(sender=_Sender(app, default_nodename(None)))


def _initialize(app: Any, groups: Sequence[WorkerGroup]) -> _Sender:
    """Send the signals of a worker's start in Celery's order, and give the worker's stand-in."""
    name = default_nodename(None)
    concurrency = sum(group.processes * group.threads for group in groups)
    queues = [queue for group in groups for queue in group.queues if queue != "*"]
    worker = _Sender(app, name, concurrency)
    options = {"concurrency": concurrency, "queues": queues}
    app.loader.on_worker_init()
    signals.celeryd_init.send(sender=name, instance=worker, conf=app.conf, options=options)
    signals.worker_init.send(sender=worker)
    _set_up_logging(app)
    signals.celeryd_after_setup.send(sender=name, instance=worker, conf=app.conf)
    return worker


def _set_up_logging(app: Any) -> None:
    """The project's receivers may add handlers. Celery's own, which replace the root's, are not."""
    own = logging.getLogger("djbus")
    facts = {"loglevel": own.getEffectiveLevel(), "logfile": None, "colorize": False}
    if not signals.setup_logging.send(None, format=app.log.format, **facts):
        signals.after_setup_logger.send(None, logger=logging.root, format=app.log.format, **facts)
        signals.after_setup_task_logger.send(
            None, logger=task_logger, format=app.log.task_format, **facts
        )
    # By default, `dictConfig` disables the loggers that exist.
    own.disabled = False


def _on(signal: Any, act: Callable[[], object]) -> None:
    signal.connect(lambda **_: act(), weak=False)
