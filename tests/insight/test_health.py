from datetime import timedelta

import pytest
from django.db.models.functions import Now

import djbus
from djbus import testing
from djbus.insight.base.snapshot import reading
from djbus.insight.queues import reads as queue_reads
from djbus.models import Gauge, Job, Process
from tests.insight import fleet
from tests.tasks.samples import echo, fail, run

pytestmark = pytest.mark.django_db
HOUR = 3600


@pytest.fixture
def worker():
    fleet.scheduler()
    return fleet.worker("default", "mail")


def verdict():
    health = djbus.health()
    return health.verdict, [reason.code for reason in health.reasons]


def sentences():
    return [str(reason) for reason in djbus.health().reasons]


def queue(name="default"):
    with reading() as snapshot:
        return queue_reads.named(snapshot, name)


def test_fleet_at_rest_is_ok(worker):
    echo.using(delay=HOUR).enqueue()

    assert (verdict(), queue().status) == (("ok", []), "idle")


def test_nothing_running_is_degraded_until_a_job_waits():
    assert verdict() == ("degraded", ["nothing_running"])
    echo.enqueue()
    assert verdict() == ("stalled", ["no_worker", "nothing_running"])


def test_backlog_behind_long_jobs_is_busy_and_never_stalled(worker):
    djbus.enqueue_many([djbus.job(echo)] * 10)
    fleet.claim(worker, 2)
    Process.objects.update(started_at=Now() - timedelta(days=1))
    testing.advance(120)
    assert (verdict(), queue().status) == (("ok", []), "busy")

    testing.advance(2 * HOUR)
    assert (verdict(), queue().status) == (("degraded", ["backlog"]), "busy")
    assert sentences()[0].startswith(
        "Jobs in `default` have waited up to 2 h. All 2 threads that serve `default` are busy."
    )


def test_workers_busy_with_another_queue_do_not_stall_this_one(worker):
    djbus.enqueue_many([djbus.job(echo.using(queue_name="mail"))] * 2 + [djbus.job(echo)])
    fleet.claim(worker, 2, "mail")
    Process.objects.update(started_at=Now() - timedelta(days=1))
    testing.advance(120)

    assert (verdict(), queue().status) == (("ok", []), "busy")


def test_old_jobs_beside_idle_workers_are_stalled_unless_the_workers_are_new(worker):
    echo.enqueue()
    testing.advance(120)
    assert verdict() == ("ok", [])

    Process.objects.update(started_at=Now() - timedelta(days=1))
    assert verdict() == ("stalled", ["not_claiming"])


@pytest.mark.parametrize("ends", ["by resume", "by itself"])
def test_queue_is_not_stalled_for_the_time_that_it_was_paused(worker, ends):
    Process.objects.update(started_at=Now() - timedelta(days=1))
    echo.enqueue()
    djbus.pause("default", until=120 if ends == "by itself" else None)
    testing.advance(120)
    djbus.resume("default")
    assert verdict() == ("ok", [])

    testing.advance(120)
    assert verdict() == ("stalled", ["not_claiming"])


def test_paused_queue_is_degraded_once_it_holds_jobs_back(worker):
    djbus.pause("mail", "SMTP is down", by="ana")
    assert (verdict(), queue("mail").status) == (("ok", []), "paused")

    echo.using(queue_name="mail").enqueue()
    testing.advance(2 * HOUR)

    assert verdict() == ("degraded", ["queue_paused"])
    assert sentences() == [
        "Jobs in `mail` have waited up to 2 h. Queue paused by ana 2 h ago: SMTP is down. "
        "Nothing starts until it is resumed."
    ]


def test_queue_that_nobody_serves_is_stalled_and_named_first(worker):
    run(fail.using(max_attempts=1).enqueue())
    djbus.pause("mail")
    for name in ("mail", "pdf"):
        echo.using(queue_name=name).enqueue()

    assert verdict() == ("stalled", ["no_worker", "queue_paused", "dead_jobs"])
    assert djbus.health().reasons[0].facts["queue"] == "pdf"


def test_only_the_first_ten_queues_in_trouble_are_named(worker):
    djbus.enqueue_many(djbus.job(echo.using(queue_name=f"q{n}")) for n in range(13))

    assert verdict() == ("stalled", ["no_worker"] * 10 + ["more_queues"])
    assert sentences()[-1] == "3 more queues need a look."


def test_silent_process_is_named_with_its_limit_and_its_fate(worker):
    fleet.worker(status="silent")

    assert verdict() == ("degraded", ["silent_processes"])
    assert sentences() == [
        "1 process on web-2 is silent. No heartbeat for 20 min, limit 10 min. "
        "It is about to be written off, and any jobs that it holds will run again."
    ]


def test_lost_jobs_are_stalled_only_without_a_scheduler():
    worker = fleet.worker()
    echo.enqueue()
    fleet.claim(worker)
    fleet.silence(worker)

    assert verdict() == ("stalled", ["worker_lost", "silent_processes"])
    fleet.scheduler()
    assert verdict() == ("degraded", ["silent_processes", "worker_lost"])


def test_due_job_is_stalled_without_a_scheduler_or_when_long_overdue():
    fleet.worker()
    echo.using(delay=HOUR).enqueue()
    Job.objects.update(run_at=Now())
    assert verdict() == ("stalled", ["no_scheduler"])

    fleet.scheduler()
    assert verdict() == ("ok", [])
    Job.objects.update(run_at=Now() - timedelta(hours=2))
    assert sentences() == ["A job fell due 2 h ago, and no scheduler has made it ready."]


def test_dead_jobs_degrade_for_an_hour(worker):
    for _ in range(2):
        run(fail.using(max_attempts=1).enqueue())

    assert verdict() == ("degraded", ["dead_jobs"])
    assert sentences() == [
        "2 jobs died in the last hour. The newest: The last attempt failed with ConnectionError."
    ]
    testing.advance(2 * HOUR)
    assert verdict() == ("ok", [])


def test_jobs_of_an_unknown_task_degrade(worker):
    echo.enqueue()
    Job.objects.update(task="shop.tasks.renamed")
    testing.drain(raise_errors=False)

    assert verdict() == ("degraded", ["unknown_task"])


@pytest.mark.parametrize(
    ("trend", "outlook"),
    [
        (2, "The backlog is growing by 120 a minute."),
        (-5, "The backlog is shrinking by 300 a minute; empty in about 2 min."),
        (0, "The backlog is neither growing nor shrinking."),
    ],
)
def test_queue_says_where_its_backlog_is_heading(worker, trend, outlook):
    echo.enqueue()
    Gauge.objects.create(name="default", read_at=Now(), ready=600, ended=0, rate=9, trend=trend)

    assert str(queue().outlook()) == outlook


def test_health_needs_no_time_zone(naive_times):
    fleet.worker("mail")
    echo.enqueue()
    echo.using(delay=HOUR).enqueue()
    Job.objects.update(run_at=Now() - timedelta(hours=2))

    assert verdict() == ("stalled", ["no_worker", "no_scheduler"])
    assert all(" 2 h" in sentence for sentence in sentences())


@pytest.mark.parametrize("status", ["starting", "draining"])
def test_fleet_with_no_worker_that_takes_jobs_is_not_ok(status):
    fleet.scheduler()
    fleet.worker(status=status)

    assert verdict() == ("degraded", ["nothing_running"])


def test_fleet_without_a_scheduler_is_not_ok_even_with_nothing_due():
    fleet.worker()

    assert verdict() == ("degraded", ["no_scheduler"])
