"""The start and the end of a Celery job, as its result and its canvas must see them.

Celery's tracer reports most ends. For a job that djbus ends without it (expired, cancelled or
crashed), the job's `on_failure` does what Celery's worker would.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from celery import signals, states
from celery.app.task import Context
from celery.exceptions import TaskRevokedError
from django.db import transaction
from django.db.models import F, Func, JSONField, Value
from django.views.decorators.debug import sensitive_variables

from djbus.contrib.celery import declarations, running
from djbus.contrib.celery.messages import Message
from djbus.contrib.celery.results import chords, completion, failures, lookup, revoking
from djbus.contrib.celery.results.backend import Backend
from djbus.contrib.celery.running import Run
from djbus.db.caller import Caller
from djbus.exceptions import StoppedOnRequest, UnknownTask
from djbus.models import Job
from djbus.store import records
from djbus.store.rows import Extras, JobRow
from djbus.tasks import registry
from djbus.tasks.decorator import task
from djbus.tasks.enqueueing import single
from djbus.tasks.execution.current_job import RunningJobInfo
from djbus.tasks.execution.current_job import running as running_job


def with_handler(app: Any, message: Message, row: JobRow) -> JobRow:
    """Give the job its `on_failure`, if more than its own row must learn of its end."""
    has_receivers = signals.task_failure.receivers or signals.task_revoked.receivers
    is_awaited = message.canvas or has_receivers or not isinstance(app.backend, Backend)
    if not is_awaited or row.extras.on_failure:
        return row
    template = single.builder_for(report_end).template
    template = template._replace(queue=row.template.queue, priority=row.template.priority)
    return row.adding(Extras(on_failure=JobRow(template, "", None)))


def before_trace(run: Run) -> None:
    was_named = bool(run.message.properties.get("was_named"))
    if revoking.is_revoked(run.request["id"], run.claim, was_named=was_named):
        raise StoppedOnRequest("The task was revoked.")
    if run.request["chord"] and "add_to_chord" not in vars(run.task):
        # A crash between counting a new member and sending it would leave the chord waiting.
        run.task.add_to_chord = transaction.atomic(Caller().alias)(run.task.add_to_chord)


def after_success(run: Run) -> None:
    if isinstance(backend := run.task.backend, Backend):
        backend.end_run(run)
        if run.claim.past.redrives and run.last_writes is not None:
            run.last_writes.insert(0, partial(chords.forget_failures, run.request["chain"]))


def after_failure(run: Run) -> None:
    running.with_outcome(partial(_disarm_handler, run.claim.id))


def _disarm_handler(job: int) -> None:
    """The tracer has called the errbacks, so the job's `on_failure` must not do that again."""
    fired = Value({"fired": True}, JSONField())
    marked = Func(F("on_failure"), fired, function="jsonb_concat", output_field=JSONField())
    handler = {"on_failure__task": report_end.module_path}
    Job.objects.filter(id=job, **handler).update(on_failure=marked)


@task(atomic=True)
@sensitive_variables()
def report_end(*args: Any, **kwargs: Any) -> None:
    """Tell Celery that a job has ended unseen by it. The arguments are that job's."""
    claim = running_job.get()
    cause = RunningJobInfo(claim).cause if claim else None
    record = records.find(Caller(), int(cause.job_id)) if cause else None
    if not (cause and record and (message := Message.of(record.facts))):
        return
    if record.state == "succeeded":
        return
    source = _source(record.task)
    positional, named = message.restore(source.app, list(args), kwargs)
    sent = message.request(source.app, record.task, record.queue, message.headers["retries"])
    request = Context(sent, args=positional, kwargs=named, called_directly=False)
    ignores = source.ignore_result or request.ignore_result
    stores = not ignores or source.store_errors_even_if_ignored
    with completion.on_behalf_of(source, request, record.id):
        if cause.error and (failure := lookup.last_failure(source.backend, record.id)):
            failures.record(source, request, *failure, stores=stores)
        else:
            was_running = record.last_started_at is not None
            _revoke(source, request, cause.outcome, terminated=was_running, stores=stores)


def _source(name: str) -> Any:
    """For a task that no worker has, a blank one stands in, so that its canvas still hears."""
    app = declarations.apps()[0]
    with suppress(UnknownTask):
        if isinstance(found := registry.resolve(name), declarations.CeleryTask):
            return found.celery_task
    blank = type("Unknown", (app.Task,), {"name": name})()
    blank.bind(app)
    return blank


def _revoke(source: Any, request: Any, outcome: str, *, terminated: bool, stores: bool) -> None:
    backend, expired = source.backend, outcome == "expired"
    reason = "expired" if expired else "terminated" if terminated else "revoked"
    backend.mark_as_revoked(request.id, reason, request=request, store_result=stores)
    # Celery leaves the rest of the chain pending, and so a chord that it is in waits for ever.
    error = TaskRevokedError(reason)
    backend._fail_chain(request.chain, error, store_result=stores, state=states.REVOKED)
    signals.task_revoked.send(
        sender=source, request=request, terminated=terminated, signum=None, expired=expired
    )
