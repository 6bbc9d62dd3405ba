"""A run-time schedule as a form edits it."""

import json
from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from djbus.conf.clock import utc
from djbus.conf.language import gettext as _
from djbus.exceptions import WrongState
from djbus.manual import lookup
from djbus.models import RecurringTask
from djbus.recurring import scheduling
from djbus.recurring.schedules import Schedule
from djbus.tasks.adoption import adopt
from djbus.tasks.bulk import JobSpec
from djbus.tasks.definition import OwnTask
from djbus.tasks.enqueueing import single
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.serialization import codec, overrides

NEXT_SHOWN = 5


def editable(key: str) -> tuple[RecurringTask, OwnTask]:
    """The entry and its task, if staff may change it. Otherwise it raises why not."""
    entry = RecurringTask.objects.filter(key=key).first()
    if entry is None:
        raise WrongState(_("There is no entry %(key)s any more.") % {"key": key})
    if entry.digest is not None or scheduling.is_in_settings(key):
        raise WrongState(_("%(key)s is in the settings, so change it there.") % {"key": key})
    return entry, lookup.manual_task(entry.definition["call"]["task"])


def arguments_of(entry: RecurringTask, task: OwnTask) -> dict[str, Any]:
    """The stored arguments by name, less those that the task no longer takes."""
    args, kwargs = codec.decode(entry.definition["call"]["payload"])
    listed, found = task.parameters.listed(), {}
    for index, one in enumerate(listed):
        if one.kind is one.VAR_POSITIONAL:
            found[one.name] = args[index:]
        elif one.kind is one.VAR_KEYWORD:
            found[one.name] = kwargs
        elif one.name in kwargs:
            found[one.name] = kwargs.pop(one.name)
        elif one.kind < one.VAR_POSITIONAL and index < len(args):
            found[one.name] = args[index]
    return found


def call_of(job: JobSpec, entry: RecurringTask | None, *, is_retyped: bool) -> dict[str, Any]:
    """An edit keeps the options and the middleware's labels that the entry was made with."""
    task = adopt(job.task)
    if entry is None:
        return StoredCall.of(task, job.args, job.kwargs)._asdict()
    old = entry.definition["call"]
    task = adopt(overrides.apply(job.task, old["overrides"]), old["queue_name"], old["priority"])
    row = single.builder_for(task).build(job.args, job.kwargs, old["labels"] or {})
    if not is_retyped and _is_same_call(task, row.payload, old["payload"]):
        return dict(old)
    return {**old, "payload": row.payload, "labels": json.loads(row.labels or "{}")}


def _is_same_call(task: OwnTask, payload: str, other: str) -> bool:
    """Passing an argument by name, or spelling out its default, changes nothing."""
    try:
        first, second = (task.parameters.by_name(*codec.decode(one)) for one in (payload, other))
    except TypeError:
        return False
    return first == second and repr(sorted(first.items())) == repr(sorted(second.items()))


def next_runs(
    definition: Mapping[str, Any], entry: RecurringTask | None, now: datetime
) -> list[datetime]:
    """An interval counts from now, unless the entry stays as it is."""
    start = utc(now)
    if entry and keeps_its_ticks(entry, definition):
        start = utc(entry.cursor)
    return list(islice(Schedule.of(definition).after(start, utc(now)), NEXT_SHOWN))


def keeps_its_ticks(entry: RecurringTask, definition: Mapping[str, Any]) -> bool:
    return {**entry.definition, "description": ""} == {**definition, "description": ""}
