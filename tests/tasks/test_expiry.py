from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

import djbus
from djbus import compat, signals, testing
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, JobExpired
from djbus.models import DeadJob, FinishedJob, Job
from djbus.store import upkeep
from djbus.store.outcomes import Setback
from tests.insight import fleet
from tests.project.tasks import fail, noop
from tests.support.jobs import row
from tests.tasks.listening import listening

pytestmark = pytest.mark.django_db


@djbus.task(expires=timedelta(minutes=1))
def perishable():
    pass


def state(result):
    return djbus.why(result).facts["state"]


def test_job_that_has_not_started_in_time_ends_as_expired_outside_the_dead_letter_queue():
    both = (signals.job_expired, compat.task_signals.task_finished)
    late = perishable.enqueue()
    in_time = perishable.using(expires=120).enqueue()

    with listening(*both) as received:
        testing.advance(61)

    assert [(one.signal, one.result.id, one.result.status) for one in received] == [
        (signal, late.id, "FAILED") for signal in both
    ]
    assert testing.drain() == 1
    late.refresh()
    assert [error.exception_class for error in late.errors] == [JobExpired]
    assert (djbus.why(late).code, state(in_time)) == ("expired", "succeeded")
    assert "as it had not started in time" in str(djbus.why(late))
    assert not DeadJob.objects.exists()


def test_duration_counts_from_the_enqueue_and_not_from_the_delay():
    late = perishable.using(delay=61).enqueue()
    in_time = perishable.using(delay=50).enqueue()
    assert "Unless it has started, it expires in" in str(djbus.why(late))

    testing.drain(scheduled=True)

    assert (state(late), state(in_time)) == ("expired", "succeeded")


def test_datetime_is_the_moment_itself_and_a_naive_one_is_in_the_project_zone(settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    moment = datetime(2090, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))

    for given in (moment, moment.replace(tzinfo=None)):
        assert row(noop.using(expires=given).enqueue()).expires_at == moment
    past = noop.using(expires=timezone.now() - timedelta(seconds=1)).enqueue()

    assert (testing.drain(), state(past)) == (2, "expired")


def test_jobs_enqueued_together_each_keep_their_own_expiry():
    tasks = [perishable, noop, noop.using(expires=3600), perishable.using(delay=500)]
    ids = djbus.enqueue_many(djbus.job(task) for task in tasks)

    testing.advance(61)

    assert [state(job) for job in ids] == ["expired", "ready", "ready", "expired"]


def test_job_expires_in_a_paused_queue():
    djbus.pause("default")
    result = perishable.enqueue()

    testing.advance(61)

    assert state(result) == "expired"


def test_claim_passes_over_a_job_whose_time_is_up_before_any_scheduler_ends_it():
    late, plain = perishable.enqueue(), noop.enqueue()
    upkeep.shift_time(Caller(), 61)

    assert [str(claim.id) for claim in fleet.claim(fleet.worker(), 2)] == [plain.id]
    assert djbus.why(late).code == "expired"


def test_retries_and_redrives_do_not_expire(ledger):
    result = fail.using(expires=60, backoff=600, max_attempts=2).enqueue("a", times=2)
    testing.drain(scheduled=True, raise_errors=False)
    assert state(result) == "dead"

    djbus.redrive(result)
    testing.advance(3600)
    testing.drain()

    assert state(result) == "succeeded"


@pytest.mark.parametrize(
    ("kind", "times", "expires"),
    [
        ("snoozed", {"started": 0, "finished": 1}, False),
        ("crashed", {"started": 0}, False),
        ("unstarted", {}, True),
        ("unknown_task", {}, True),
    ],
)
def test_expiry_stops_applying_once_an_attempt_has_started(kind, times, expires):
    perishable.enqueue()
    [claim] = fleet.claim(fleet.worker())
    testing.advance(61)
    assert Job.objects.get().state == "running"

    fleet.settle(Setback(claim.id, claim.number, kind, **times))
    testing.advance(1)

    assert FinishedJob.objects.filter(outcome="expired").exists() == expires


@pytest.mark.parametrize("value", ["soon", True, float("nan")])
def test_expiry_that_is_no_time_is_refused(value):
    with pytest.raises(InvalidOption, match="expires of"):
        noop.using(expires=value)
