"""`testing.advance` is a jump in time, during which nothing ran."""

from datetime import timedelta

import pytest

import djbus
from djbus import testing
from djbus.exceptions import UnknownTask
from djbus.models import RecurringTask
from tests.project.tasks import noop
from tests.recurring.hosts import NOOP, entry, ticks

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(("missed", "jobs"), [("once", 1), ("skip", 1), ("all", 5)])
def test_policy_applies_to_a_jump_but_the_newest_tick_always_fires(settings, missed, jobs):
    declared = {"task": NOOP, "schedule": "every 1h", "missed": missed}
    settings.DJBUS = {"RECURRING_TASKS": {"hourly": declared}}

    testing.advance(timedelta(hours=5, minutes=30))

    assert ticks("hourly")[-1] == entry("hourly").cursor
    assert testing.drain() == jobs


def test_jumps_add_up_and_cron_ticks_keep_their_time_of_day(settings):
    settings.DJBUS = {"RECURRING_TASKS": {"daily": {"task": NOOP, "schedule": "4 16 * * *"}}}

    for _ in range(9):
        testing.advance(timedelta(hours=8))

    assert [f"{tick:%H:%M:%S}" for tick in ticks("daily")] == ["16:04:00"] * 3


def test_entry_made_after_a_jump_counts_from_then():
    testing.advance(timedelta(days=3))
    djbus.schedule("ping", djbus.job(noop), "every 1h")

    testing.advance(3500)
    assert testing.drain() == 0
    testing.advance(100)
    assert testing.drain() == 1


def test_entry_that_cannot_be_enqueued_fails_the_test():
    djbus.schedule("ping", djbus.job(noop), 60)
    definition = entry("ping").definition
    definition["call"]["task"] = "tests.project.tasks.removed"
    RecurringTask.objects.update(definition=definition)

    with pytest.raises(UnknownTask):
        testing.advance(60)
