from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from django.db import connection
from django.test import override_settings
from django.utils import timezone

import djbus
from djbus import compat, signals, testing
from djbus.db.caller import Caller
from djbus.exceptions import EntryNotFound
from djbus.models import Ending, FinishedJob, Job, RecurringTask
from djbus.operations import entries as operations
from djbus.recurring.ticking import Ticker
from tests.project.tasks import noop
from tests.recurring.hosts import Code, elapse, entry, fire, history, refusing, set_clock, ticks
from tests.recurring.tasks import which_tick

pytestmark = pytest.mark.django_db

MINUTE = timedelta(minutes=1)
NOON = datetime(2026, 5, 5, 12, tzinfo=UTC)


@pytest.fixture
def received():
    """`received(signal)` gives a list that collects what each sending brings."""
    receivers = []

    def listen(signal):
        sent = []
        receivers.append((signal, lambda **facts: sent.append(facts)))
        signal.connect(receivers[-1][1])
        return sent

    yield listen
    for signal, receiver in receivers:
        signal.disconnect(receiver)


def test_new_entry_starts_from_now_and_fires_each_tick_once():
    code = Code(ping={"schedule": "every 1h", "queue_name": "pings", "priority": 7, "expires": 90})
    start = entry("ping").cursor
    code.fire()
    assert not Job.objects.exists()

    elapse(3600)
    code.fire()
    code.fire()

    job = Job.objects.get()
    assert (job.queue, job.priority) == ("pings", 7)
    assert job.expires_at - job.enqueued_at == timedelta(seconds=90)
    assert ticks("ping") == [start + 60 * MINUTE]


@pytest.mark.parametrize(
    ("policy", "down", "fired", "missed"),
    [
        ({}, 10, [10], [1, 9]),
        ({"missed": "skip"}, 10, [], [1, 10]),
        ({"missed": "all"}, 10, range(1, 11), []),
        ({"missed": "ALL"}, 250, range(151, 251), [1, 150]),
    ],
)
def test_ticks_of_an_outage_follow_the_policy(received, policy, down, fired, missed):
    code = Code(ping={"schedule": "* * * * *", **policy})
    made, skips = received(signals.recurring_task_enqueued), received(signals.tick_skipped)
    set_clock(NOON + (down + 0.5) * MINUTE, cursor=NOON)

    code.fire()

    assert Job.objects.count() == len(fired)
    assert [one["tick"] for one in made] == [NOON + n * MINUTE for n in fired]
    assert [(one["key"], one["tick"], one["cause"]) for one in skips] == [
        ("ping", NOON + n * MINUTE, "missed") for n in missed[1:]
    ]
    if down < 100:
        skipped = [t for run in history("ping") if run.skipped for t in (run.first_tick, run.tick)]
        assert skipped == [NOON + n * MINUTE for n in missed]
    assert entry("ping").cursor == NOON + down * MINUTE
    assert len(history("ping")) <= 100


def test_daily_tick_that_fell_while_all_hosts_were_down_runs_once_and_knows_its_time():
    djbus.schedule("daily", djbus.job(which_tick), "30 2 * * *", timezone="America/New_York")
    set_clock("2026-03-08 20:00Z", cursor="2026-03-07 20:00Z")

    fire()

    [job] = testing.enqueued()
    other = which_tick.enqueue()
    testing.drain()
    assert djbus.why(job).code == "succeeded"
    assert which_tick.get_result(job.id).return_value == datetime(2026, 3, 8, 7, tzinfo=UTC)
    assert which_tick.get_result(other.id).return_value is None


def test_project_without_time_zone_support_gets_the_same_ticks():
    with override_settings(USE_TZ=False, TIME_ZONE="America/Los_Angeles"):
        assert connection.timezone is None
        djbus.schedule("hourly", djbus.job(which_tick), "30 * * * *", missed="all")
        djbus.schedule("daily", djbus.job(which_tick), "30 1 * * *", missed="all")
        set_clock("2026-11-01 09:40Z", cursor="2026-11-01 08:00Z")
        fire()
        jobs = testing.enqueued()
        testing.drain()
        seen = sorted(which_tick.get_result(job.id).return_value for job in jobs)

    assert seen == [datetime(2026, 11, 1, hour, 30, tzinfo=UTC) for hour in (8, 8, 9)]


def test_no_overlap_skips_ticks_while_a_job_is_live_and_records_them(received):
    code = Code(slow={"schedule": "every 1m", "overlap": False}, free={"schedule": "every 1m"})
    skips = received(signals.tick_skipped)
    for _ in range(3):
        elapse(60)
        code.fire()

    first, skipped = history("slow")
    assert (skipped.skipped, skipped.behind) == ("overlap", first.job_id)
    assert (skipped.first_tick, skipped.tick) == (first.tick + MINUTE, first.tick + 2 * MINUTE)
    assert [one["cause"] for one in skips] == ["overlap"] * 2
    assert len(ticks("free")) == 3

    testing.drain()
    elapse(60)
    code.fire()
    assert ticks("slow") == [first.tick, first.tick + 3 * MINUTE]


def test_job_stays_in_the_way_when_its_own_run_has_left_the_history():
    code = Code(slow={"schedule": "every 1m", "overlap": False})
    for _ in range(55):
        elapse(120)
        code.fire()

    assert Job.objects.count() == 1


def test_failed_enqueue_stays_owed_backs_off_and_holds_up_no_other(caplog):
    code = Code(
        bad={"schedule": "every 1d", "queue_name": "refused"}, good={"schedule": "every 1d"}
    )
    owed, waits = entry("bad").cursor + timedelta(days=1), []
    elapse(86_400)
    with refusing("refused"):
        for _ in range(8):
            code.fire()
            waits.append(round((entry("bad").due_at - timezone.now()).total_seconds() / 5) * 5)
            elapse(waits[-1])

    assert waits == [5, 10, 20, 40, 80, 160, 300, 300]
    assert "check constraint" in entry("bad").error
    assert "Recurring task bad could not be enqueued" in caplog.text
    assert (history("bad"), len(ticks("good"))) == ([], 1)

    code.fire()
    assert (ticks("bad"), entry("bad").failures, entry("bad").error) == ([owed], 0, "")


def test_entry_whose_task_has_gone_says_so_beside_those_that_fire():
    for key in ("a", "gone", "z"):
        djbus.schedule(key, djbus.job(noop), 60)
    definition = entry("gone").definition
    definition["call"]["task"] = "tests.project.tasks.removed"
    RecurringTask.objects.filter(key="gone").update(definition=definition)
    elapse(60)

    fire()

    assert [len(ticks(key)) for key in ("a", "gone", "z")] == [1, 0, 1]
    assert "tests.project.tasks.removed" in entry("gone").error


class Interrupted:
    """A link on which something else happens between a scheduler's look and its move."""

    def __init__(self, event):
        self._events = [lambda: None, event]

    def run(self, *calls):
        if self._events:
            self._events.pop(0)()
        return Caller().run(*calls)


@pytest.mark.parametrize(
    ("event", "jobs"),
    [
        (fire, 1),
        (lambda: djbus.unschedule("ping"), 0),
        (lambda: djbus.schedule("ping", djbus.job(noop), "every 1h"), 0),
        (lambda: operations.switch("recurring", "ping", "ana", on=False), 0),
    ],
)
def test_move_planned_before_a_change_counts_for_nothing(event, jobs):
    djbus.schedule("ping", djbus.job(noop), 60)
    elapse(60)

    Ticker([]).step(Interrupted(event))

    assert Job.objects.count() == jobs
    assert not RecurringTask.objects.exclude(error="").exists()


def test_many_entries_catching_up_do_so_in_bounded_steps():
    for n in range(6):
        djbus.schedule(f"ping:{n}", djbus.job(noop), 60, missed="all")
    elapse(6000)

    Ticker([]).step(Caller())
    assert 0 < Job.objects.count() <= 200
    fire()
    assert Job.objects.count() == 600


def test_disabled_entry_fires_nothing_through_a_deploy_and_catches_up_on_nothing():
    Code(ping={"schedule": "every 1m"}).stop()
    operations.switch("recurring", "ping", "ana", on=False)
    code = Code("b2", ping={"schedule": "every 2m", "missed": "all"})
    elapse(600)
    code.fire()
    operations.switch("recurring", "ping", "ana", on=True)
    code.fire()
    assert history("ping") == []

    for _ in range(2):
        elapse(120)
        code.fire()
    assert [b - a for a, b in pairwise(ticks("ping"))] == [2 * MINUTE]


def test_run_now_leaves_the_schedule_alone_and_is_announced_like_a_tick(received):
    code = Code(ping={"schedule": "every 1m"})
    made, enqueued = (
        received(signals.recurring_task_enqueued),
        received(compat.task_signals.task_enqueued),
    )
    tick = entry("ping").cursor + MINUTE

    operations.run_now("recurring", "ping", "ana")
    elapse(60)
    code.fire()

    assert [(one["key"], one["tick"], one["by"]) for one in made] == [
        ("ping", None, "ana"),
        ("ping", tick, None),
    ]
    ids = [str(run.job_id) for run in history("ping")]
    assert [one["task_result"].id for one in made + enqueued] == ids * 2
    with pytest.raises(EntryNotFound, match="no recurring task 'pong'"):
        operations.run_now("recurring", "pong", "ana")


def test_outcome_of_a_run_outlives_its_job():
    djbus.schedule("ping", djbus.job(noop.using(keep=0)), 60)
    elapse(60)
    fire()
    testing.drain()

    fire()

    assert [run.outcome for run in history("ping")] == ["succeeded"]
    assert not FinishedJob.objects.exists()
    assert not Ending.objects.exists()
