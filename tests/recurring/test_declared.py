"""Entries of the settings, as versions of the code come and go."""

import pytest

import djbus
from djbus import checks, testing
from djbus.db.caller import Caller
from djbus.models import RecurringTask
from djbus.runtime import manifest
from tests.project.tasks import noop
from tests.recurring.hosts import NOOP, Code, elapse, entry, history, ticks

pytestmark = pytest.mark.django_db


def test_old_code_that_restarts_leaves_what_new_code_added_or_changed():
    old = Code(same={"schedule": 60}, changed={"schedule": 60})
    new = Code("b2", same={"schedule": 60}, changed={"schedule": 30}, added={"schedule": 60})
    before = list(RecurringTask.objects.order_by("key").values())

    old.stop()
    old.start()

    assert list(RecurringTask.objects.order_by("key").values()) == before
    assert entry("changed").definition["schedule"] == 30
    elapse(60)
    old.fire()
    assert [len(ticks(key)) for key in ("same", "changed", "added")] == [1, 0, 0]
    new.fire()
    assert [len(ticks(key)) for key in ("same", "changed", "added")] == [1, 1, 1]


def test_rollback_brings_the_old_schedule_back_from_now_and_keeps_the_history():
    old = Code(ping={"schedule": 60})
    new = Code("b2", ping={"schedule": 600})
    elapse(900)
    new.fire()

    new.stop()
    old.fire()
    assert len(history("ping")) == 1

    elapse(60)
    old.fire()
    assert len(ticks("ping")) == 2


def test_entry_that_no_live_code_declares_fires_nothing_and_is_retired_after_an_hour():
    old = Code(dropped={"schedule": 60})
    djbus.schedule("made", djbus.job(noop), "@yearly")
    elapse(60)
    old.fire()
    new = Code("b2")
    old.stop()

    elapse(3590)
    manifest.reconcile(Caller())
    new.fire()
    assert len(history("dropped")) == 1

    elapse(20)
    manifest.reconcile(Caller())
    assert [one.key for one in RecurringTask.objects.all()] == ["made"]
    assert history("dropped") == []


@pytest.mark.parametrize(
    ("faulty", "complaint"),
    [
        ({"task": NOOP, "schedule": "0 0 31 2 *"}, "a date that does not exist"),
        ({"task": NOOP}, 'has no "schedule"'),
        ({"task": NOOP, "shedule": "@daily"}, "Did you mean"),
        ({"task": NOOP, "schedule": "@daily", "timezone": "Berlin"}, "no time zone"),
        ({"task": NOOP, "schedule": "@daily", "args": [1]}, "do not fit"),
        ({"schedule": "@daily"}, "neither"),
        ("@daily", "a dict"),
    ],
)
def test_faulty_entry_is_refused_by_name_and_the_others_run(settings, faulty, complaint):
    settings.DJBUS = {
        "RECURRING_TASKS": {
            "faulty": faulty,
            "leap": {"task": NOOP, "schedule": "0 0 29 2 *"},
            "sound": {"command": "check", "schedule": "@daily"},
        }
    }

    [message] = checks.check_entries()
    testing.advance(86_400 * 366 * 4)

    assert 'DJBUS["RECURRING_TASKS"]["faulty"]' in message.msg
    assert complaint in message.msg
    assert [(tick.month, tick.day) for tick in ticks("leap")] == [(2, 29)]
    assert len(ticks("sound")) == 1


def test_zone_is_that_of_the_project_unless_one_is_named(settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    code = Code(home={"schedule": "0 9 * * *"}, away={"schedule": "0 9 * * *", "timezone": "utc"})

    elapse(86_400)
    code.fire()

    assert (ticks("home")[0].hour, ticks("away")[0].hour) == (0, 9)
