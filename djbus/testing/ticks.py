"""Recurring entries in a test, where no scheduler runs."""

from collections.abc import Sequence

from django.db.models import F
from django.db.models.functions import Now

from djbus import conf
from djbus.db import time_travel
from djbus.db.caller import Caller
from djbus.models import RecurringTask, RecurringTaskRun
from djbus.runtime import extension, manifest
from djbus.store.fleet.declarations import Declared
from djbus.testing.runner import PROCESS, PunctualTicker


def declare(caller: Caller) -> Sequence[Declared]:
    """Put the entries of the settings in force. A project with none is spared the manifest."""
    has_entries = conf.current().recurring_tasks or extension.current().has_entries()
    declared = manifest.read().declared if has_entries else ()
    if any(one.kind == "recurring" for one in declared):
        manifest.declare(caller, PROCESS, "", conf.current().lease, declared)
    if time_travel.is_on():
        # An entry that was made before the clock was set back would wait for the real time.
        unfired = RecurringTask.objects.exclude(key__in=RecurringTaskRun.objects.values("key"))
        now = Now() + F("ahead")
        unfired.filter(cursor__gt=now, disabled_at=None).update(cursor=now, due_at=Now())
    return declared


def fire(caller: Caller, declared: Sequence[Declared]) -> None:
    ticker = PunctualTicker(declared)
    while ticker.step(caller) == 0:
        continue
