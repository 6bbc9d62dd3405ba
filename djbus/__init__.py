"""Background jobs for Django on the PostgreSQL that you already have.

from djbus import task

@task(max_attempts=8)
def send_receipt(order_id: int) -> None: ...

send_receipt.enqueue(7)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from djbus import exceptions as exceptions
    from djbus import signals as signals
    from djbus import testing as testing
    from djbus.conf.backoff import Backoff as Backoff
    from djbus.deploy.web import RevisionMiddleware as RevisionMiddleware
    from djbus.events.outbox import Router as Router
    from djbus.events.publishing import apublish as apublish
    from djbus.events.publishing import apublish_many as apublish_many
    from djbus.events.publishing import publish as publish
    from djbus.events.publishing import publish_many as publish_many
    from djbus.events.subscribers import Subscriber as Subscriber
    from djbus.events.subscribers import subscribe as subscribe
    from djbus.exceptions import Abort as Abort
    from djbus.exceptions import BusError as BusError
    from djbus.exceptions import DuplicateJob as DuplicateJob
    from djbus.exceptions import Retry as Retry
    from djbus.exceptions import Snooze as Snooze
    from djbus.insight.base.reasons import Reason as Reason
    from djbus.insight.health.verdict import Health as Health
    from djbus.insight.health.verdict import health as health
    from djbus.insight.jobs.explain import why as why
    from djbus.limits.kinds import Concurrency as Concurrency
    from djbus.limits.kinds import Ordered as Ordered
    from djbus.limits.kinds import RateLimit as RateLimit
    from djbus.limits.kinds import Unique as Unique
    from djbus.operations.jobs import cancel as cancel
    from djbus.operations.jobs import discard as discard
    from djbus.operations.jobs import redrive as redrive
    from djbus.operations.jobs import run_now as run_now
    from djbus.operations.pauses import pause as pause
    from djbus.operations.pauses import resume as resume
    from djbus.recurring.scheduling import schedule as schedule
    from djbus.recurring.scheduling import unschedule as unschedule
    from djbus.streams.handle import Stream as Stream
    from djbus.streams.handle import stream as stream
    from djbus.tasks.backend import Backend as Backend
    from djbus.tasks.decorator import task as task
    from djbus.tasks.definition import Task as Task
    from djbus.tasks.enqueueing.bulk import JobSpec as JobSpec
    from djbus.tasks.enqueueing.bulk import aenqueue_many as aenqueue_many
    from djbus.tasks.enqueueing.bulk import enqueue_many as enqueue_many
    from djbus.tasks.enqueueing.bulk import job as job
    from djbus.tasks.execution.current_job import CurrentJob as CurrentJob
    from djbus.tasks.execution.current_job import current_job as current_job
    from djbus.tasks.middleware import NewJob as NewJob
    from djbus.tasks.serialization.event import Event as Event
    from djbus.tasks.waiting import wait as wait
    from djbus.workflows.handle import Batch as Batch
    from djbus.workflows.opening import batch as batch

# Resolved on first use, so that importing djbus is safe in settings and before apps have loaded.
_HOMES = {
    "Abort": "exceptions",
    "Backend": "tasks.backend",
    "Backoff": "conf.backoff",
    "Batch": "workflows.handle",
    "BusError": "exceptions",
    "Concurrency": "limits.kinds",
    "CurrentJob": "tasks.execution.current_job",
    "DuplicateJob": "exceptions",
    "Event": "tasks.serialization.event",
    "Health": "insight.health.verdict",
    "JobSpec": "tasks.enqueueing.bulk",
    "NewJob": "tasks.middleware",
    "Ordered": "limits.kinds",
    "RateLimit": "limits.kinds",
    "Reason": "insight.base.reasons",
    "Retry": "exceptions",
    "RevisionMiddleware": "deploy.web",
    "Router": "events.outbox",
    "Snooze": "exceptions",
    "Stream": "streams.handle",
    "Subscriber": "events.subscribers",
    "Task": "tasks.definition",
    "Unique": "limits.kinds",
    "aenqueue_many": "tasks.enqueueing.bulk",
    "apublish": "events.publishing",
    "apublish_many": "events.publishing",
    "batch": "workflows.opening",
    "cancel": "operations.jobs",
    "current_job": "tasks.execution.current_job",
    "discard": "operations.jobs",
    "enqueue_many": "tasks.enqueueing.bulk",
    "health": "insight.health.verdict",
    "job": "tasks.enqueueing.bulk",
    "pause": "operations.pauses",
    "publish": "events.publishing",
    "publish_many": "events.publishing",
    "redrive": "operations.jobs",
    "resume": "operations.pauses",
    "run_now": "operations.jobs",
    "schedule": "recurring.scheduling",
    "stream": "streams.handle",
    "subscribe": "events.subscribers",
    "task": "tasks.decorator",
    "unschedule": "recurring.scheduling",
    "wait": "tasks.waiting",
    "why": "insight.jobs.explain",
}
_MODULES = ("exceptions", "signals", "testing")

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"djbus.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'djbus' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"djbus.{_HOMES[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})
