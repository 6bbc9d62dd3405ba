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
    from djbus.tasks.batches import Batch as Batch
    from djbus.tasks.bulk import JobSpec as JobSpec
    from djbus.tasks.bulk import aenqueue_many as aenqueue_many
    from djbus.tasks.bulk import enqueue_many as enqueue_many
    from djbus.tasks.bulk import job as job
    from djbus.tasks.decorator import task as task
    from djbus.tasks.definition import Task as Task
    from djbus.tasks.execution.current_job import CurrentJob as CurrentJob
    from djbus.tasks.execution.current_job import current_job as current_job
    from djbus.tasks.middleware import NewJob as NewJob
    from djbus.tasks.serialization.event import Event as Event
    from djbus.tasks.waiting import wait as wait
    from djbus.workflows.opening import batch as batch

# Resolved on first use, so that importing djbus is safe in settings and before apps have loaded.
_EXPORTS = {
    "conf.backoff": ["Backoff"],
    "deploy.web": ["RevisionMiddleware"],
    "events.outbox": ["Router"],
    "events.publishing": ["apublish", "apublish_many", "publish", "publish_many"],
    "events.subscribers": ["Subscriber", "subscribe"],
    "exceptions": ["Abort", "BusError", "DuplicateJob", "Retry", "Snooze"],
    "insight.base.reasons": ["Reason"],
    "insight.health.verdict": ["Health", "health"],
    "insight.jobs.explain": ["why"],
    "limits.kinds": ["Concurrency", "Ordered", "RateLimit", "Unique"],
    "operations.jobs": ["cancel", "discard", "redrive", "run_now"],
    "operations.pauses": ["pause", "resume"],
    "recurring.scheduling": ["schedule", "unschedule"],
    "streams.handle": ["Stream", "stream"],
    "tasks.backend": ["Backend"],
    "tasks.batches": ["Batch"],
    "tasks.bulk": ["JobSpec", "aenqueue_many", "enqueue_many", "job"],
    "tasks.decorator": ["task"],
    "tasks.definition": ["Task"],
    "tasks.execution.current_job": ["CurrentJob", "current_job"],
    "tasks.middleware": ["NewJob"],
    "tasks.serialization.event": ["Event"],
    "tasks.waiting": ["wait"],
    "workflows.opening": ["batch"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_MODULES = ("exceptions", "signals", "testing")

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"djbus.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'djbus' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"djbus.{_HOMES[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})
