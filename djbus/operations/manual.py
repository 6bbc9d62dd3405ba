"""Starting a task, and writing its run-time schedules. Activity gets no argument of either."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models.functions import Now

from djbus import actions
from djbus.conf.language import gettext as _
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import WrongState
from djbus.models import Activity, RecurringTask
from djbus.operations import activity
from djbus.recurring import scheduling
from djbus.tasks.bulk import JobSpec


def start(job: JobSpec, by: str) -> Activity:
    with transaction.atomic(Caller().alias):
        result = job.enqueue()
        # Another backend's ids are no jobs of djbus's. Stored rows call a duplicate a twin.
        name = "twin" if getattr(result, "duplicate", False) else "job"
        facts = {name: int(result.id)} if result.id.isdecimal() else {}
        return activity.record(actions.START, by, task=job.task.module_path, **facts)


def add_schedule(key: str, definition: Mapping[str, Any], by: str) -> Activity:
    """Unlike `djbus.schedule`, it never replaces an entry."""
    caller = Caller()
    with transaction.atomic(caller.alias):
        try:
            # The primary key decides between two operators who add the same key at once.
            RecurringTask.objects.create(
                key=key, definition={}, cursor=Now(), ahead=timedelta(), failures=0
            )
        except IntegrityError:
            raise WrongState(_("Another entry has that key.")) from None
        scheduling.put(caller, key, definition)
        return activity.record(actions.SCHEDULE, by, key=key, task=definition["call"]["task"])


def change_schedule(
    entry: RecurringTask, definition: Mapping[str, Any], by: str
) -> Activity | None:
    """Give None if it is so already."""
    caller = Caller()
    with transaction.atomic(caller.alias):
        _lock_unchanged(entry)
        if json.loads(json.dumps(definition)) == entry.definition:
            return None
        scheduling.put(caller, entry.key, definition)
        task = definition["call"]["task"]
        return activity.record(actions.SCHEDULE_EDIT, by, key=entry.key, task=task)


def delete_schedule(entry: RecurringTask, by: str) -> Activity:
    caller = Caller()
    with transaction.atomic(caller.alias):
        _lock_unchanged(entry)
        caller.run(Call("recurring_remove", [entry.key, False]))
        task = entry.definition["call"]["task"]
        return activity.record(actions.SCHEDULE_DELETE, by, key=entry.key, task=task)


def _lock_unchanged(entry: RecurringTask) -> None:
    now = RecurringTask.objects.select_for_update().filter(key=entry.key, digest=None).first()
    if now is None or now.definition != entry.definition:
        raise changed_meanwhile()


def changed_meanwhile() -> WrongState:
    return WrongState(_("Nothing was done: someone else has changed this schedule meanwhile."))
