"""What a Celery app asks for that djbus does not do."""

from collections.abc import Iterator, Mapping
from typing import Any

import celery
from celery import signals
from celery.app.defaults import DEFAULTS
from django.apps import apps
from django.core.checks import CheckMessage, Warning

from djbus.contrib.celery import declarations, pool, setting_table
from djbus.tasks import task_options

_SCHEDULERS = ("celery.beat", "django_celery_beat")
_UNSENT_SIGNALS = {
    "heartbeat_sent": "For a liveness probe, use runbus --health-port.",
    "task_received": "Use task_prerun.",
    "task_rejected": "Use djbus.signals.job_died.",
    "task_unknown": "Use djbus.signals.job_postponed.",
    "worker_before_create_process": "Use worker_process_init.",
    "beat_embedded_init": "Use beat_init.",
    **dict.fromkeys(
        (name for name in signals.__all__ if name.startswith("eventlet_")), "There is no such pool."
    ),
}


def inspect(app: Any) -> list[CheckMessage]:
    return [
        *(Warning(text, hint=hint, id="djbus.W020") for text, hint in _settings(app.conf)),
        *(
            Warning(text, hint=hint, id="djbus.W021")
            for find in (_exchanges, _scheduler, _other_apps, _worker_parts, _handlers, _receivers)
            for text, hint in find(app)
        ),
    ]


def _settings(conf: Any) -> Iterator[tuple[str, str]]:
    for name, default in DEFAULTS.items():
        if (advice := setting_table.advice(name, conf)) and conf.get(name) not in (default, None):
            yield f"Celery's setting {name} has no effect under djbus.", advice
    if (kind := pool.kind(conf)) in ("gevent", "eventlet", "custom"):
        instead = "processes" if kind == "custom" else f"up to {pool.MOST_FOR_GREEN} threads"
        yield (
            f"Celery's setting worker_pool names a {kind} pool, and runbus uses {instead} instead.",
            'Choose "processes" and "threads" in DJBUS["WORKERS"].',
        )


def _exchanges(app: Any) -> Iterator[tuple[str, str]]:
    hint = "Route by the name of a queue. To reach several tasks, use djbus.publish."
    for name, queue in app.amqp.queues.items():
        if queue.bindings or (queue.exchange and queue.exchange.type != "direct"):
            yield f"The Celery queue {name} is bound to an exchange, and djbus has none.", hint
    routers = app.conf.task_routes
    for router in routers if isinstance(routers, list | tuple) else [routers]:
        pairs = router.items() if isinstance(router, Mapping) else router
        for pattern, route in pairs if isinstance(router, Mapping | list | tuple) else ():
            if _needs_exchange(route):
                yield f"The Celery route {pattern} names an exchange or a key, but no queue.", hint
    for name, task in app.tasks.items():
        if _needs_exchange(task._get_exec_options()):
            yield f"The Celery task {name} names an exchange or a key, but no queue.", hint


def _needs_exchange(route: object) -> bool:
    if not isinstance(route, Mapping) or route.get("queue"):
        return False
    return bool(route.get("exchange") or route.get("routing_key"))


def _scheduler(app: Any) -> Iterator[tuple[str, str]]:
    scheduler = app.conf.beat_scheduler
    path = scheduler if isinstance(scheduler, str) else f"{scheduler.__module__}:"
    is_stored = path.startswith("django_celery_beat")
    if not path.startswith(_SCHEDULERS) or (
        is_stored and not apps.is_installed("django_celery_beat")
    ):
        yield (
            f"runbus does not use the beat_scheduler {scheduler}, so schedules that only it "
            "keeps do not run.",
            "Move them to beat_schedule, or make them with djbus.schedule().",
        )


def _other_apps(app: Any) -> Iterator[tuple[str, str]]:
    for other in declarations.apps():
        if other is not app and (other.conf.beat_schedule or {}).keys() - app.conf.beat_schedule:
            yield (
                f"runbus runs the beat_schedule of the Celery app {app.main}, not of {other.main}.",
                "Put all entries in the current app.",
            )


def _worker_parts(app: Any) -> Iterator[tuple[str, str]]:
    for step in sorted(str(one) for steps in app.steps.values() for one in steps):
        yield (
            f"runbus does not start the Celery bootstep {step}.",
            "Use the signal worker_process_init or worker_ready.",
        )
    for name, task in app.tasks.items():
        for part in ("Request", "Strategy"):
            if getattr(task, part) != getattr(celery.Task, part):
                yield (
                    f"The Celery task {name} has a {part} of its own, which runbus does not use.",
                    "Use its handlers, such as on_failure. For batches, see djbus.Chunk.",
                )


def _handlers(app: Any) -> Iterator[tuple[str, str]]:
    for name in app.tasks:
        if any(entry.options.get("on_failure") for entry in task_options.for_task(name)):
            yield (
                f"TASK_OPTIONS gives the Celery task {name} an on_failure, so its errbacks, its "
                "chain and its chord are not told if it crashes, expires or is cancelled.",
                "Use link_error in its place.",
            )


def _receivers(app: Any) -> Iterator[tuple[str, str]]:
    for name, hint in _UNSENT_SIGNALS.items():
        if getattr(signals, name).receivers:
            yield f"The Celery signal {name} has a receiver, but runbus never sends it.", hint
