"""`djbus.schedule` and `djbus.unschedule`."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, PayloadError
from djbus.models import Job, RecurringTask
from djbus.runtime import manifest
from tests.project.tasks import noop
from tests.recurring.hosts import NOOP, Code, elapse, entry, fire, history, refusing, ticks
from tests.recurring.tasks import report
from tests.support.databases import query

pytestmark = pytest.mark.django_db


def test_jobs_have_the_arguments_and_options_that_were_scheduled():
    call = djbus.job(report.using(priority=9, max_attempts=2), 42, since=date(2026, 1, 1))
    djbus.schedule("report:42", call, "every 1h")

    testing.advance(3600)

    job = Job.objects.get()
    assert (job.queue, job.priority, job.max_attempts) == ("reports", 9, 2)
    assert job.labels == {"shop": "42"}
    testing.drain()
    assert report.get_result(str(job.id)).return_value == (42, date(2026, 1, 1))


def test_both_are_undone_with_their_transaction():
    djbus.schedule("kept", djbus.job(noop), 60)
    testing.advance(60)

    with transaction.atomic():
        djbus.schedule("new", djbus.job(noop), 60)
        assert djbus.unschedule("kept")
        transaction.set_rollback(True)

    assert [one.key for one in RecurringTask.objects.all()] == ["kept"]
    assert len(history("kept")) == 1


def test_unschedule_takes_the_history_and_leaves_the_jobs():
    djbus.schedule("ping", djbus.job(noop), 60)
    testing.advance(60)

    assert [djbus.unschedule(" ping "), djbus.unschedule("ping")] == [True, False]

    testing.advance(60)
    assert (history("ping"), Job.objects.count()) == ([], 1)


def test_scheduling_the_same_again_changes_nothing_not_even_a_back_off():
    call = djbus.job(report, 1)
    djbus.schedule("report", call, "every 60s")
    elapse(60)
    with refusing("reports"):
        fire()
    before = query("SELECT ctid, * FROM djbus_recurringtask")

    djbus.schedule("report", call, timedelta(minutes=1))

    assert query("SELECT ctid, * FROM djbus_recurringtask") == before


@pytest.mark.parametrize(
    ("shop", "change", "owed"),
    [(1, {"description": "Sales"}, 1), (1, {"missed": "all"}, 0), (2, {}, 0)],
)
def test_changed_entry_starts_from_now_unless_only_its_description_is_new(shop, change, owed):
    djbus.schedule("report", djbus.job(report, 1), 60)
    elapse(90)

    djbus.schedule("report", djbus.job(report, shop), 60, **change)
    fire()

    assert len(ticks("report")) == owed


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"key": " "}, "The key of schedule"),
        ({"key": "a\0b"}, "The key of schedule"),
        ({"job": noop}, "what djbus.job.. makes"),
        ({"job": djbus.job(noop.using(run_after=timezone.now()))}, "run_after"),
        ({"job": djbus.job(noop.using(expires=timezone.now()))}, "expires"),
        ({"job": djbus.job(report, object())}, "shop_id"),
        ({"schedule": "0 0 31 2 *"}, "schedule of the recurring entry 'ping' is '0 0 31 2 \\*'"),
        ({"schedule": None}, "schedule of"),
        ({"timezone": "Mars/Olympus"}, "no time zone"),
        ({"missed": "never"}, '"once", "skip" or "all"'),
        ({"overlap": "maybe"}, "overlap of"),
    ],
)
def test_faulty_entry_is_refused_before_any_sql(django_assert_num_queries, changes, complaint):
    arguments = {"key": "ping", "job": djbus.job(noop), "schedule": "@daily", **changes}

    with (
        django_assert_num_queries(0),
        pytest.raises((InvalidOption, PayloadError), match=complaint),
    ):
        djbus.schedule(**arguments)


def test_entries_of_the_settings_are_out_of_reach_whichever_code_declares_them(settings):
    settings.DJBUS = {"RECURRING_TASKS": {" own ": {"task": NOOP, "schedule": "@daily"}}}
    Code(theirs={"schedule": "@daily"})

    for key in ("own", "theirs"):
        with pytest.raises(InvalidOption, match="change it there"):
            djbus.schedule(key, djbus.job(noop), 60)
        with pytest.raises(InvalidOption, match="change it there"):
            djbus.unschedule(key)

    assert entry("theirs").definition["schedule"] == "0 0 * * *"


def elsewhere(action):
    """On another connection, which gives up where it would have to wait."""

    def run():
        try:
            query("SET lock_timeout = '1s'")
            action()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(run).result()


@pytest.mark.django_db(transaction=True)
def test_open_transaction_holds_up_only_the_entries_that_it_changes():
    # More than a scheduler takes at once.
    held = [f"held:{n}" for n in range(60)]
    for key in [*held, "removed", "same", "free"]:
        djbus.schedule(key, djbus.job(noop), 60)
    elapse(60)

    with transaction.atomic():
        for key in held:
            djbus.schedule(key, djbus.job(noop), 30)
        djbus.unschedule("removed")
        djbus.schedule("same", djbus.job(noop), 60)
        elsewhere(lambda: (manifest.reconcile(Caller()), fire()))
        assert (Job.objects.count(), len(ticks("same")), len(ticks("free"))) == (2, 1, 1)
        transaction.set_rollback(True)

    fire()
    assert Job.objects.count() == 63


@pytest.mark.django_db(transaction=True)
def test_open_transaction_on_an_entry_holds_up_no_host_that_changes_or_retires_it():
    Code(changed={"schedule": 60}, retired={"schedule": 60}).stop()
    Code("b2", changed={"schedule": 60})
    elapse(3601)

    with transaction.atomic():
        list(RecurringTask.objects.select_for_update())
        elsewhere(lambda: Code("c3", changed={"schedule": 30}, added={"schedule": 30}))
        assert entry("added")

    manifest.reconcile(Caller())
    stored = {one.key: one.definition["schedule"] for one in RecurringTask.objects.all()}
    assert stored == {"changed": 30, "added": 30}
