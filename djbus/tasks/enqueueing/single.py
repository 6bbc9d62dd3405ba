"""From a call of a task to a row. Everything is validated here, before any SQL."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from django.db import transaction
from django.utils import timezone

from djbus import compat, conf, signals
from djbus.conf import values
from djbus.conf.schema import Settings
from djbus.db.caller import Caller
from djbus.exceptions import DuplicateJob, InvalidOption, PayloadError, UnknownTask
from djbus.limits import names
from djbus.store import inserts, records
from djbus.store.rows import NO_EXTRAS, Extras, JobRow, Template
from djbus.tasks import batches, continuations, middleware, registry, results
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask
from djbus.tasks.enqueueing import dependencies, labels, limit_keys, receiving
from djbus.tasks.enqueueing.limit_cache import LimitCache
from djbus.tasks.hooks import Hook
from djbus.tasks.reporting import job_secrets, job_signals, tracing
from djbus.tasks.serialization import overrides, payloads

# `djbus.testing.inline` registers this, to run each new job at once by its queue and position.
inline_runner: Hook[Callable[[str, int], results.Result | None]] = Hook()
# The job whose `call` is enqueueing its children.
parent: ContextVar[int | None] = ContextVar("djbus_parent", default=None)
# This is several times quicker than a named tuple's own constructor.
_make = tuple.__new__
# Later times, moved to another zone, would leave the range of Python's datetime.
_TIMES = (datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))


class RowBuilder:
    """Builds the rows of one task's jobs, doing once what is the same for all of them."""

    def __init__(
        self,
        task: OwnTask,
        settings: Settings,
        declared: OwnTask | None = None,
        handles: Sequence[str] = (),
    ) -> None:
        """`handles` is the chain of tasks whose `on_failure` leads to this one."""
        self._task, self._declared = task, declared or declaration_of(task)
        self._limited = bool(task.limits) or task.on_interrupt == "dead"
        self._signature_error = task.parameters.signature_error if task.is_typed else None
        self._labelled = bool(task.labels or middleware.current().on_enqueue)
        self.template = Template(
            task=task.module_path,
            queue=values.name(task.queue_name),
            priority=int(task.priority),
            max_attempts=task.attempts_allowed(settings.max_attempts),
            keep=task.keep,
            overrides=overrides.pack(task, self._declared),
            run_after=task.run_after and instant(task.run_after),
            delay=task.start_delay,
        )
        expires = task.expires
        self._extras = NO_EXTRAS
        if isinstance(expires, datetime):
            self._extras = Extras(expires_at=instant(expires).isoformat())
        elif expires is not None:
            self._extras = Extras(expires_in=expires)
        if receiving.may_receive(task.func):
            self._extras = self._extras.adding(Extras(facts={"receives": True}))
        self._extras_of: Callable[..., Extras] = self._with_limits
        if self._limited and LimitCache.suits(task):
            self._extras_of = LimitCache(task, self._with_limits).extras
        self._handler = None
        if handler := handler_of(task, handles):
            # The handler of another project's subscriber cannot be imported here, so it is
            # taken as its own declaration.
            own = handler if handler.is_subscriber else None
            self._handler = RowBuilder(handler, settings, own, [*handles, task.module_path])
        self.is_plain = not (
            self._labelled or self._limited or self._extras is not NO_EXTRAS or handler
        )

    def build(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        kept_labels: Mapping[str, str] | None = None,
    ) -> JobRow:
        """`kept_labels` are those of an earlier row of this call, and replace the middleware's."""
        task = self._task
        if self._signature_error and (signature_error := self._signature_error(len(args), *kwargs)):
            raise PayloadError(f"Cannot enqueue {task.module_path}: {signature_error}.")
        payload = payloads.pack_arguments(task, args, kwargs)
        if self.is_plain and not kept_labels:
            return _make(JobRow, (self.template, payload, None, NO_EXTRAS))
        return self.complete(payload, args, kwargs, kept_labels)

    def complete(
        self,
        payload: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        kept_labels: Mapping[str, str] | None,
    ) -> JobRow:
        """Build the row for a payload that is packed already."""
        task = self._task
        labelled = self._labelled or kept_labels
        job_labels = labels.for_job(task, args, kwargs, kept_labels) if labelled else None
        extras = self._extras_of(args, kwargs, job_labels) if self._limited else self._extras
        if self._handler:
            handler = self._handler._as_handler(task, args, kwargs, job_labels)
            extras = extras.adding(Extras(on_failure=handler))
        template = self.template
        if template.overrides and (hidden := labels.without_copies(task, args, kwargs)):
            template = template._replace(overrides=overrides.pack(task, self._declared, hidden))
        return _make(JobRow, (template, payload, job_labels, extras))

    def _with_limits(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], job_labels: str | None
    ) -> Extras:
        call = limit_keys.Call(self._task, args, kwargs, job_labels)
        return self._extras.adding(call.extras(self._declared))

    def _as_handler(
        self, of: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any], job_labels: str | None
    ) -> JobRow:
        """Build an `on_failure` row. It gets the payload and the labels of the job that fails."""
        if signature_error := self._task.parameters.signature_error(len(args), *kwargs):
            raise PayloadError(
                f"Cannot enqueue {of.module_path}: its on_failure, {self._task.module_path}, "
                f"does not take the same arguments: {signature_error}."
            )
        return self.complete("", args, kwargs, json.loads(job_labels or "{}"))


def handler_of(task: OwnTask, handles: Sequence[str] = ()) -> OwnTask | None:
    if not (named := task.on_failure):
        return None
    try:
        handler = adopt(registry.resolve(named) if isinstance(named, str) else named)
    except UnknownTask as error:
        raise InvalidOption(f"on_failure of {task.module_path} names no task: {error}") from None
    if task.module_path in handles:
        circle = " -> ".join([*handles, task.module_path])
        raise InvalidOption(f"on_failure goes round in a circle: {circle}.")
    dependencies.refuse_after(handler, "on_failure")
    return handler


_builders = lru_cache(maxsize=1024)(RowBuilder)


def builder_for(task: OwnTask) -> RowBuilder:
    if task.run_after is not None or isinstance(task.expires, datetime):
        # Two readings of a repeated hour compare equal, so they must not share a cache entry.
        return RowBuilder(task, conf.current())
    return _builders(task, conf.current())


def enqueue(
    task: OwnTask,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    build: Callable[[Sequence[Any], Mapping[str, Any]], JobRow] | None = None,
) -> results.Result:
    """`build` makes the row, for a caller that has more to put in it than the task's options."""
    build = build or builder_for(task).build
    if not ((find := tracing.finder.current) and (tracer := find())):
        return _store(task, build(args, kwargs))
    with tracer.sending("send", task.queue_name.strip(), task.module_path) as span:
        result = _store(task, tracing.stamp(build(args, kwargs), span.trace))
        span.sent(1, result.id)
        return result


def _store(task: OwnTask, row: JobRow) -> results.Result:
    if run_inline := inline_runner.current:
        row = row._replace(template=row.template._replace(run_after=None, delay=None))
    if (parent_id := parent.get()) is not None:
        row = row.with_facts({"parent": parent_id})
    caller = Caller()
    batch = batches.open_batch(caller)
    if followed := (find := continuations.finder.current) and find():
        row = followed.mark(row)
    if followed or task.after or (batch is not None and row.extras.on_conflict == "replace"):
        needed = dependencies.After()
        after = needed.add(task) if task.after else []
        # A refusal must undo what the call did to the holder of its key.
        with transaction.atomic(caller.alias):
            row = dependencies.attach(row, batch, after, bool(after) and needed.check(caller))
            job = _insert(caller, task, row)
            if followed:
                followed.record(caller, [row], [job.id])
    else:
        job = _insert(caller, task, row if batch is None else dependencies.attach(row, batch))
    if job.is_duplicate:
        return deduplicated(task, row, job)
    result = results.of_new_job(task, job.id, row.payload, job.enqueued_at)
    if job_signals.enqueues_have_receivers() or compat.task_logger.isEnabledFor(logging.DEBUG):
        job_signals.send(compat.task_signals.task_enqueued, result)
    if run_inline and job.position is not None:
        return run_inline(row.template.queue, job.position) or result
    return result


def _insert(caller: Caller, task: OwnTask, row: JobRow) -> inserts.Inserted:
    job = inserts.insert(caller, row)
    if job.is_duplicate:
        refuse_duplicate(task, row, job)
    return job


def shown_key(task: OwnTask, row: JobRow, key: str) -> str:
    """The key without any digest of a secret, for a message."""
    return job_secrets.scrubber(task.module_path, row.payload).in_key(key)


def refuse_duplicate(task: OwnTask, row: JobRow, job: inserts.Inserted) -> None:
    """Raise if the call asks for that, or if its `after` or its batch would be dropped."""
    fault = "" if row.extras.on_conflict == "raise" else dependencies.unmet_by(job.id, row)
    if fault is not None:
        _, key = names.split((row.extras.limits or {})["unique"])
        shown = shown_key(task, row, key)
        message = f"Cannot enqueue {task.module_path}: job {job.id} holds the unique key {shown!r}"
        raise DuplicateJob(f"{message}{fault}.", str(job.id), key)


def deduplicated(task: OwnTask, row: JobRow, job: inserts.Inserted) -> results.Result:
    """Announce that an existing job holds the call's unique key, and give that job's result."""
    if record := records.find(Caller(), job.id):
        result = results.with_writer(results.of_record(record))
    else:
        # The job has just succeeded, and its task keeps no results.
        result = results.of_new_job(task, job.id, row.payload, job.enqueued_at)
    object.__setattr__(result, "__class__", results.Duplicate)
    job_signals.send(signals.job_deduplicated, result)
    return result


def declaration_of(task: OwnTask) -> OwnTask:
    """The task as a worker will find it."""
    if task.attempt_class:
        return task
    try:
        declared = registry.at(task.module_path)
        if declared.func is task.func:
            return adopt(declared)
        problem = f"{task.module_path} is another task."
    except UnknownTask as error:
        problem = str(error)
    raise compat.InvalidTask(
        f"A worker could not find this task: {problem} Declare it at the top level of an "
        "importable module, under the function's own name, with @task as the outermost decorator."
    )


def instant(moment: datetime) -> datetime:
    if timezone.is_naive(moment):
        moment = moment.replace(tzinfo=timezone.get_default_timezone())
    return min(max(moment, _TIMES[0]), _TIMES[1]).astimezone(UTC)
