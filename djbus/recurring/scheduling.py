"""Recurring entries that the project makes and removes as it runs."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from djbus import conf
from djbus.conf import values
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption
from djbus.recurring import entries, ticking
from djbus.tasks import options
from djbus.tasks.adoption import adopt
from djbus.tasks.bulk import JobSpec
from djbus.tasks.entries.entry_settings import description as read_description
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.options import read_option


def schedule(
    key: str,
    job: JobSpec,
    schedule: str | timedelta | float,
    *,
    timezone: str | ZoneInfo | None = None,
    missed: Literal["once", "skip", "all"] = "once",
    overlap: bool = True,
    description: str = "",
) -> None:
    """Make or replace a recurring entry, as part of the current transaction.

    djbus.schedule("report:42", djbus.job(report, 42), "0 6 * * *", timezone="Asia/Tokyo")
    """
    name = _key(key, "schedule")
    if type(job) is not JobSpec:
        raise InvalidOption(f"schedule() takes what djbus.job() makes, not {type(job).__name__}.")
    task = adopt(job.task)
    if task.run_after is not None:
        raise InvalidOption("schedule() takes no task with run_after: the schedule says when.")
    if isinstance(task.expires, datetime):
        raise InvalidOption("schedule() takes no task that expires at a datetime: give a duration.")
    given = {"schedule": schedule or "", "timezone": timezone, "missed": missed, "overlap": overlap}
    clean = options.read(given, entries.READERS, f"the recurring entry {name!r}")
    call = StoredCall.of(task, job.args, job.kwargs)
    clean.update(call=call._asdict(), description=read_description(description))
    put(Caller(), name, entries.with_defaults(clean))


def put(caller: Caller, key: str, definition: Mapping[str, Any]) -> None:
    [[(outcome,)]] = caller.run(Call("recurring_put", [key, None, json.dumps(definition)]))
    if outcome == "declared":
        raise _declared(key)
    if outcome == "written":
        ticking.aim(caller, [key])


def is_in_settings(key: str) -> bool:
    return any(key == str(own).strip() for own in conf.current().recurring_tasks)


def unschedule(key: str) -> bool:
    """Remove an entry that `schedule` made, and say whether there was one. Its jobs go on."""
    name = _key(key, "unschedule")
    [[(outcome,)]] = Caller().run(Call("recurring_remove", [name, False]))
    if outcome == "declared":
        raise _declared(name)
    return outcome is not None


def _key(key: object, operation: str) -> str:
    name = read_option(f"The key of {operation}()", values.name, key)
    if is_in_settings(name):
        raise _declared(name)
    return name


def _declared(key: str) -> InvalidOption:
    return InvalidOption(f'{key!r} is an entry of DJBUS["RECURRING_TASKS"]; change it there.')
