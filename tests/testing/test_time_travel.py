"""`drain` under time-machine and freezegun."""

from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import freezegun
import pytest
import time_machine
from django.core.management import call_command
from django.db import DataError, connection, transaction
from django.utils import timezone

import djbus
from djbus.models import FinishedJob, Job
from djbus.store import hints
from tests.recurring.tasks import which_tick
from tests.testing.timed_tasks import fail_once, rationed, tell_time, tell_time_async, wait_and_see

PAST, FUTURE = datetime(2001, 3, 5, 7, tzinfo=UTC), datetime(2101, 3, 5, 7, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


@pytest.fixture(autouse=True)
def own_throttle(monkeypatch):
    """freezegun moves the monotonic clock too, which would hold back the hints of later tests."""
    monkeypatch.setattr(hints, "throttle", hints.Throttle())


@contextmanager
def machine(start, tick=False):
    with time_machine.travel(start, tick=tick) as traveller:
        yield traveller.shift


@contextmanager
def gun(start, tick=False):
    with freezegun.freeze_time(start, tick=tick, ignore=["_pytest.timing"]) as frozen:
        yield lambda step: frozen.move_to(timezone.now() + step)


@pytest.fixture(
    params=[
        (machine, PAST, False),
        (machine, FUTURE, True),
        (gun, FUTURE, False),
        (gun, PAST, True),
    ],
    ids=["machine-past", "machine-future-ticking", "gun-future", "gun-past-ticking"],
)
def move(request):
    travel, start, tick = request.param
    with travel(start, tick) as move:
        yield move


def test_delays_retries_and_expiry(bus, move):
    start = timezone.now()
    delayed = tell_time.using(delay="1h").enqueue(start, start.date())
    dated = tell_time_async.using(run_after=start + 2 * HOUR).enqueue()
    stale = tell_time.using(delay="3h", expires=start + 4 * HOUR).enqueue()
    fail_once.enqueue()
    assert start <= delayed.enqueued_at <= timezone.now()

    runs = [bus.drain()]
    for step in (5 * MINUTE, 5 * MINUTE, 45 * MINUTE, 5 * MINUTE, HOUR, DAY):
        move(step)
        runs.append(bus.drain())

    assert runs == [1, 0, 1, 0, 1, 1, 0]
    delayed.refresh()
    dated.refresh()
    assert delayed.return_value[1:] == (start, start.date())
    assert start + HOUR <= delayed.finished_at < start + 2 * HOUR <= dated.return_value
    assert FinishedJob.objects.get(pk=stale.id).outcome == "expired"


def test_steps_rate_limits_and_pauses(bus, move):
    job = wait_and_see.enqueue(timezone.now() + 5 * HOUR)
    runs = [bus.drain()]
    for step in (HOUR / 2, HOUR / 2, 3 * HOUR, HOUR, 23 * HOUR, HOUR):
        move(step)
        runs.append(bus.drain())
    job.refresh()
    assert (runs, job.return_value) == ([1, 0, 1, 0, 1, 0, 1], False)

    djbus.pause("default", until="1h")
    *_, last = [rationed.enqueue() for _ in range(3)]
    runs = [bus.drain()]
    for step in (HOUR, HOUR / 2):
        move(step)
        runs.append(bus.drain())
    assert djbus.why(last).code == "rate_limit"
    assert 0 < djbus.why(last).facts["next_start_in"] < 2400
    call_command("runbus", "--burst")
    move(HOUR)
    assert [*runs, bus.drain()] == [0, 2, 0, 1]


def test_recurring_entries_tick(bus, move, settings):
    entry = {"task": which_tick.module_path, "schedule": "0 8 * * *"}
    settings.DJBUS = {"RECURRING_TASKS": {"morning": entry}}
    djbus.schedule("evening", djbus.job(which_tick), "0 20 * * *")

    runs = [bus.drain()]
    for step in (HOUR / 2, HOUR / 2, HOUR, 11 * HOUR):
        move(step)
        runs.append(bus.drain())
    bus.advance("12h")

    assert runs == [0, 0, 1, 0, 1]
    [job] = bus.enqueued()
    bus.drain()
    job.refresh()
    assert job.return_value == timezone.now().replace(
        day=6, hour=8, minute=0, second=0, microsecond=0
    )


@pytest.mark.parametrize("travel", [machine, gun])
def test_clock_is_moved_only_after_the_enqueue(bus, travel):
    tell_time.enqueue()
    tell_time.using(delay="1d").enqueue()
    djbus.schedule("morning", djbus.job(which_tick), "0 8 * * *")
    real = timezone.now()

    with travel(PAST) as move:
        assert bus.drain() == 1
        move(HOUR)
        assert bus.drain() == 1
    djbus.unschedule("morning")
    assert bus.drain() == 0
    with travel(real + DAY):
        assert bus.drain() == 1

    assert real <= tell_time.enqueue().enqueued_at < real + HOUR
    assert connection.execute_wrappers == []


@pytest.mark.parametrize("in_transaction", [True, False])
def test_only_the_queries_of_djbus_are_touched(
    transactional_db, in_transaction, django_assert_num_queries
):
    def ask(sql):
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchone()[0]

    with machine(PAST), ExitStack() as stack:
        if in_transaction:
            stack.enter_context(transaction.atomic())
        assert tell_time.enqueue().enqueued_at == PAST
        with django_assert_num_queries(1):
            assert Job.objects.get().enqueued_at == PAST
        with pytest.raises(DataError), transaction.atomic():
            ask("SELECT 1 / (count(*) - 1) FROM djbus_job")

        assert ask("SELECT now()") > PAST + DAY
        assert ask("SELECT current_setting('djbus.test_clock')") == ""
