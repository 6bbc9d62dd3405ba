"""From a call of a task to a row. Everything is validated here, before any SQL."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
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
from djbus.tasks import middleware, registry, results
from djbus.tasks.definition import AnyTask, Task
from djbus.tasks.enqueueing import dependencies, labels, limit_keys
from djbus.tasks.parameters import parameters_of
from djbus.tasks.reporting import job_signals, tracing
from djbus.tasks.serialization import overrides, payloads

# While `testing.inline` is on, its last entry runs each new job, given its queue and position.
inline_runners: list[Callable[[str, int], results.Result | None]] = []
# Later times, moved to another zone, would leave the range of Python's datetime.
_TIMES = (datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))


class RowBuilder:
    """Drafts the jobs of one task, doing once what is the same for all of them."""

    def __init__(
        self,
        task: AnyTask,
        settings: Settings,
        declared: AnyTask | None = None,
        handles: Sequence[str] = (),
    ) -> None:
        """`handles` are the tasks that lead to this one, each by its `on_failure`."""
        self._task, self._declared = task, declared or declaration_of(task)
        self._limited = limit_keys.has_limits(task)
        self._misfit = parameters_of(task).signature_error if isinstance(task, Task) else None
        self._labelled = bool(getattr(task, "labels", None) or middleware.current().on_enqueue)
        self.template = Template(
            task=task.module_path,
            queue=values.name(task.queue_name),
            priority=int(task.priority),
            max_attempts=getattr(task, "max_attempts", None) or settings.max_attempts,
            keep=getattr(task, "keep", None),
            overrides=overrides.pack(task, self._declared),
            run_after=task.run_after and _instant(task.run_after),
            delay=getattr(task, "delay", None),
        )
        expires = getattr(task, "expires", None)
        self._extras = NO_EXTRAS
        if isinstance(expires, datetime):
            self._extras = Extras(expires_at=_instant(expires).isoformat())
        elif expires is not None:
            self._extras = Extras(expires_in=expires)
        self._handler = None
        if handler := handler_of(task, handles):
            # A subscriber that another project registered brings its handler's declaration along.
            own = handler if hasattr(handler, "patterns") else None
            self._handler = RowBuilder(handler, settings, own, [*handles, task.module_path])
        self.is_plain = not (self._labelled or self._limited or expires is not None or handler)

    def draft(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        kept_labels: Mapping[str, str] | None = None,
    ) -> JobRow:
        """`kept_labels` are from an earlier draft of this call, and stand in for the middleware."""
        task = self._task
        if self._misfit and (signature_error := self._misfit(len(args), *kwargs)):
            raise PayloadError(f"Cannot enqueue {task.module_path}: {signature_error}.")
        payload = payloads.pack_arguments(task, args, kwargs)
        if self.is_plain and not kept_labels:
            return JobRow(self.template, payload, None)
        return self.complete(payload, args, kwargs, kept_labels)

    def complete(
        self,
        payload: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        kept_labels: Mapping[str, str] | None,
    ) -> JobRow:
        """The draft for a payload that is packed already."""
        task = self._task
        labelled = self._labelled or kept_labels
        tags = labels.for_job(task, args, kwargs, kept_labels) if labelled else None
        extras = self._extras
        if self._limited:
            extras = extras.adding(limit_keys.Call(task, args, kwargs, tags).extras(self._declared))
        if self._handler:
            handler = self._handler._as_handler(task, args, kwargs, tags)
            extras = extras.adding(Extras(on_failure=handler))
        return JobRow(self.template, payload, tags, extras)

    def _as_handler(
        self, of: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any], tags: str | None
    ) -> JobRow:
        """It takes its payload from the job that fails, and inherits that job's labels."""
        if signature_error := parameters_of(self._task).signature_error(len(args), *kwargs):
            raise PayloadError(
                f"Cannot enqueue {of.module_path}: its on_failure, {self._task.module_path}, "
                f"does not take the same arguments: {signature_error}."
            )
        return self.complete("", args, kwargs, json.loads(tags or "{}"))


def handler_of(task: AnyTask, handles: Sequence[str] = ()) -> AnyTask | None:
    named = getattr(task, "on_failure", None)
    try:
        handler: AnyTask | None = registry.resolve(named) if isinstance(named, str) else named
    except UnknownTask as error:
        raise InvalidOption(f"on_failure of {task.module_path} names no task: {error}") from None
    if handler and task.module_path in handles:
        circle = " -> ".join([*handles, task.module_path])
        raise InvalidOption(f"on_failure goes round in a circle: {circle}.")
    if handler:
        dependencies.refuse_after(handler, "on_failure")
    return handler


_drafters = lru_cache(maxsize=1024)(RowBuilder)


def builder_for(task: AnyTask) -> RowBuilder:
    if task.run_after is not None or isinstance(getattr(task, "expires", None), datetime):
        # Two readings of a repeated hour compare equal, so they must not share a cache entry.
        return RowBuilder(task, conf.current())
    return _drafters(task, conf.current())


def enqueue(task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> results.Result:
    if not (tracing.finder and (tracer := tracing.finder[0]())):
        return _store(task, builder_for(task).draft(args, kwargs))
    with tracer.sending("send", task.queue_name.strip(), task.module_path) as span:
        result = _store(task, tracing.stamp(builder_for(task).draft(args, kwargs), span.trace))
        span.sent(1, result.id)
        return result


def _store(task: AnyTask, draft: JobRow) -> results.Result:
    if inline_runners:
        draft = draft._replace(template=draft.template._replace(run_after=None, delay=None))
    caller = Caller()
    batch = dependencies.open_batch(caller)
    if after := getattr(task, "after", None):
        needed = dependencies.After()
        numbers = needed.add(task, after)
        with transaction.atomic(caller.alias):
            row = inserts.insert(
                caller, dependencies.tied(draft, batch, numbers, needed.check(caller))
            )
    else:
        row = inserts.insert(caller, draft if batch is None else dependencies.tied(draft, batch))
    if row.is_duplicate:
        return folded(task, draft, row)
    result = results.of_new_job(task, row.id, draft.payload, row.enqueued_at)
    if job_signals.enqueues_are_heard() or compat.task_logger.isEnabledFor(logging.DEBUG):
        job_signals.send(compat.task_signals.task_enqueued, result)
    if inline_runners and row.position is not None:
        return inline_runners[-1](draft.template.queue, row.position) or result
    return result


def refuse_twin(task: AnyTask, draft: JobRow, row: inserts.Inserted) -> None:
    if (unique := getattr(task, "unique", None)) and unique.on_conflict == "raise":
        _, key = names.split((draft.extras.limits or {})["unique"])
        message = f"Cannot enqueue {task.module_path}: job {row.id} holds the unique key {key!r}."
        raise DuplicateJob(message, str(row.id), key)


def folded(task: AnyTask, draft: JobRow, row: inserts.Inserted) -> results.Result:
    """The result of the job that a call was folded into."""
    refuse_twin(task, draft, row)
    if record := records.find(Caller(), row.id):
        result = results.of_record(record)
    else:
        # It has just succeeded, and its task keeps no results.
        result = results.of_new_job(task, row.id, draft.payload, row.enqueued_at)
    object.__setattr__(result, "__class__", results.Duplicate)
    job_signals.send(signals.job_deduplicated, result)
    return result


def declaration_of(task: AnyTask) -> AnyTask:
    """The task as a worker will find it."""
    try:
        declared = registry.at(task.module_path)
        if declared.func is task.func:
            return declared
        problem = f"{task.module_path} is another task."
    except UnknownTask as error:
        problem = str(error)
    raise compat.InvalidTask(
        f"A worker could not find this task: {problem} Declare it at the top level of an "
        "importable module, under the function's own name, with @task as the outermost decorator."
    )


def _instant(moment: datetime) -> datetime:
    if timezone.is_naive(moment):
        moment = moment.replace(tzinfo=timezone.get_default_timezone())
    return min(max(moment, _TIMES[0]), _TIMES[1]).astimezone(UTC)
