"""What an operator is told: each entry's reason, the history, the verdict and the card."""

import re

import pytest
from django.test import override_settings

import djbus
from djbus import testing
from djbus.insight.base.snapshot import reading
from djbus.insight.entries import schedule_words, schedules
from djbus.insight.health import cards
from djbus.operations import entries as operations
from tests.insight import fleet
from tests.project.tasks import noop
from tests.recurring.hosts import NOOP, Code, elapse, fire, history, refusing


@pytest.fixture(autouse=True, params=[True, False], ids=["aware", "naive"])
def scheduler(request, db):
    with override_settings(USE_TZ=request.param, TIME_ZONE="Asia/Tokyo"):
        fleet.worker()
        yield fleet.scheduler()


@pytest.fixture
def code(scheduler):
    code = Code(ping={"schedule": "every 3h", "overlap": False})
    code.fire()
    return code


def view():
    with reading() as snapshot:
        [found] = schedules.page(snapshot, "", "", 1).rows
    return found


def told():
    found = view()
    return found.status, found.reason.code, str(found.reason)


def card():
    with reading() as snapshot:
        [found] = [one for one in cards.read(snapshot) if one.key == "recurring"]
    return found.value, str(found.meaning), found.needs_a_look


def verdict():
    health = djbus.health()
    return health.verdict, [str(one) for one in health.reasons if "recurring" in one.code]


def runs():
    with reading() as snapshot:
        found = schedules.run_page(snapshot, "ping", 1).rows
        return [(str(schedules.trigger(one.run, snapshot.now)), str(one.phrase)) for one in found]


def test_active_entry_says_when_it_fires(code):
    assert told() == ("active", "scheduled", "Fires in 3 h.")
    assert [str(tick) for tick in view().next_ticks] == ["in 3 h", "in 6 h", "in 9 h"]
    assert schedule_words.policies(view().definition) == "Catches up once. Never overlaps."
    assert card() == ("1", "The next is due in 3 h.", False)
    assert verdict() == ("ok", [])


def test_entry_that_no_scheduler_has_seen_is_not_due_before_its_first_tick():
    Code(declared={"schedule": "every 3h"}, enabled={"schedule": "every 3h"})
    djbus.schedule("made", djbus.job(noop), "every 3h")
    for on in (False, True):
        operations.switch("recurring", "enabled", "ana", on=on)

    elapse(3600)
    assert (verdict(), card()) == (("ok", []), ("3", "The next is due in 2 h.", False))

    elapse(5 * 3600)
    assert card() == ("3", "One fell due 3 h ago.", True)


def test_disabled_entry_says_who_did_it(code):
    operations.switch("recurring", "ping", "ana", on=False)
    elapse(86_400)

    assert told()[:2] == ("disabled", "disabled")
    assert re.fullmatch(r"Disabled by ana .*\. Nothing fires until it is enabled\.", told()[2])
    assert view().next_ticks == []
    assert card() == ("1", "None will fire. Disabled: 1.", False)
    assert verdict() == ("ok", [])


def test_undeclared_entry_says_so_and_raises_no_alarm(code):
    Code("b2")
    code.stop()
    elapse(86_400)

    sentence = (
        "No running code declares it, so nothing fires. "
        "It is removed once its project has run for an hour without it."
    )
    assert told() == ("undeclared", "undeclared", sentence)
    assert card() == ("1", "None will fire.", False)
    assert verdict() == ("ok", [])


def test_tick_that_nobody_fires_stalls_the_verdict(code, scheduler):
    elapse(5 * 3600)

    sentence = "It fell due 2 h ago, but no scheduler that declares it has fired it."
    assert told() == ("stalled", "overdue", sentence)
    assert card() == ("1", "One fell due 2 h ago.", True)
    assert verdict() == (
        "stalled",
        ["A recurring task fell due 2 h ago, and no scheduler has fired it."],
    )

    fleet.silence(scheduler)
    assert told()[1:] == (
        "no_scheduler",
        "No scheduler is running, so nothing fires. Start runbus.",
    )


def test_failing_entry_degrades_the_verdict(code):
    elapse(3 * 3600)
    with refusing("default"):
        code.fire()

    assert told()[:2] == ("failing", "enqueue_failed")
    assert re.fullmatch(r"It could not be enqueued\. .* next try in \d s\.", told()[2])
    assert "check constraint" in view().error
    assert card()[2]
    assert verdict() == ("degraded", ["The recurring task `ping` cannot be enqueued."])


def test_entry_without_further_ticks_has_ended():
    djbus.schedule("ping", djbus.job(noop), "*/30 2 * MAR SUN#2", timezone="America/New_York")
    fire()

    assert told() == ("ended", "ended", "Its schedule has no more ticks.")


def test_history_says_what_started_each_run_and_why_ticks_were_skipped(code):
    operations.run_now("recurring", "ping", "ana")
    elapse(9 * 3600)
    code.fire()

    job = history("ping")[0].job_id
    overlap, missed, by_hand = runs()
    assert re.fullmatch(f"The tick due .* was skipped, as job {job} had not ended.", overlap[1])
    assert re.fullmatch("The ticks from .* to .* were skipped, as no scheduler could .*", missed[1])
    assert by_hand[0] == "Run now, by ana"
    assert told()[2].endswith(overlap[1])
    assert (view().last_run.run.job_id, view().last_run.state) == (job, "ready")


def test_last_outcome_is_shown_when_the_job_is_gone():
    assert card() == ("0", "None is declared.", False)
    djbus.schedule("ping", djbus.job(noop.using(keep=0)), 60)
    testing.advance(60)
    testing.drain()
    fire()

    [(trigger, outcome)] = runs()
    assert trigger.startswith("Tick due")
    assert re.fullmatch(r"Succeeded .*, in .*\. The job is no longer kept\.", outcome)
    assert (view().in_settings, view().last_run.state) == (False, "succeeded")


def test_entries_that_no_runbus_has_written_are_named(code, settings):
    declared = {"task": NOOP, "schedule": "@daily"}
    settings.DJBUS = {"RECURRING_TASKS": {"ping": declared, "new": declared}}

    with reading() as snapshot:
        assert schedules.not_yet_declared(snapshot) == ["new"]
