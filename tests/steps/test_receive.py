"""`receive`: which events a job is given, and that no wake-up is lost."""

from functools import wraps

import pytest
from django.db import transaction

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.exceptions import WrongState
from djbus.models import EventWait, Job, PublishedEvent, Step, Wakeup
from djbus.store import upkeep
from tests.steps.tasks import approve, code, enqueue, scripted, scripted_async
from tests.support.jobs import returned, row
from tests.support.threads import in_another_thread

pytestmark = pytest.mark.django_db


def collect(job, count, *topics):
    events = [job.receive(*topics, timeout="7d") for _ in range(count)]
    return [event and event.payload for event in events]


def test_job_waits_until_an_event_is_published():
    result = enqueue(lambda job: job.receive("orders.7.approved"))
    djbus.publish("orders.8.approved")
    assert testing.drain(scheduled=True) == 1
    assert row(result).cause == "waiting_for_event"

    event_id = djbus.publish("orders.7.approved", {"by": "Ada"}, {"from": "web"})
    assert testing.drain() == 1

    assert returned(result) == testing.published("orders.7.approved")[0]
    assert result.return_value.id == event_id
    assert not EventWait.objects.exists()
    assert not Wakeup.objects.exists()


def test_each_event_since_the_enqueue_is_given_once_to_every_job_in_order():
    djbus.publish("a", "too early")
    results = [enqueue(collect, 4, "a", "b") for _ in range(2)]
    djbus.publish_many([("b", 1), ("a", 2)])
    testing.drain()
    djbus.publish("b", 3)
    testing.drain(scheduled=True)

    assert [returned(result) for result in results] == [[1, 2, 3, None]] * 2


def test_timeout_is_stored_and_leaves_a_late_event_for_the_next_receive():
    result = enqueue(collect, 2, "a")
    testing.drain()
    testing.advance("8d")
    djbus.publish("a", "late")
    testing.drain()

    assert returned(result) == [None, "late"]


def test_event_with_a_delay_comes_when_that_ends():
    result = enqueue(collect, 2, "a")
    testing.drain()
    djbus.publish("a", "delayed", delay="1h")
    assert testing.drain() == 0
    djbus.publish("a", "prompt")
    assert testing.drain() == 1
    testing.advance("61m")
    testing.drain()

    assert returned(result) == ["prompt", "delayed"]


def test_wakeup_is_not_taken_for_a_timeout_when_new_code_wants_another_topic():
    result = enqueue(lambda job: job.receive("old", name="answer", timeout="1d"))
    testing.drain()
    code["job"] = lambda job: job.receive("new", name="answer", timeout="1d").payload
    djbus.publish("old")
    assert testing.drain() == 1
    djbus.publish("new", 7)
    testing.drain()

    assert returned(result) == 7


def test_run_now_does_not_time_a_wait_out():
    result = enqueue(collect, 1, "a")
    testing.drain()
    with pytest.raises(WrongState):
        djbus.run_now(result.id)
    assert testing.drain() == 0


def test_cancelled_job_leaves_no_wait():
    result = approve.enqueue()
    testing.drain()
    djbus.cancel(result.id)
    assert not EventWait.objects.exists()


@pytest.mark.slow
def test_one_event_wakes_more_jobs_than_one_round_takes():
    approve.enqueue()
    testing.drain()
    job, step = Job.objects.values().get(), Step.objects.values().get()
    step.pop("pk", None)
    others = range(job["id"] + 10**6, job["id"] + 10**6 + 2100)
    Job.objects.bulk_create(Job(**{**job, "id": number}) for number in others)
    Step.objects.bulk_create(Step(**{**step, "job_id": number}) for number in others)
    EventWait.objects.bulk_create(
        EventWait(job_id=number, topic="approved", step=step["number"]) for number in others
    )
    djbus.publish("approved")
    testing.advance(0)

    assert Job.objects.filter(state="ready").count() == 2101


@pytest.mark.django_db(transaction=True)
def test_event_whose_transaction_was_open_as_the_job_began_to_wait_wakes_it():
    result = approve.enqueue()
    with transaction.atomic():
        djbus.publish("approved", 7)
        assert in_another_thread(testing.drain) == 1
    testing.drain()

    assert returned(result) == 7


@pytest.mark.django_db(transaction=True)
def test_event_between_the_look_and_the_suspension_wakes_the_job():
    def job(job):
        try:
            return job.receive("a").payload
        finally:
            if not Step.objects.filter(state="done").exists():
                in_another_thread(lambda: (djbus.publish("a", 7), testing.advance(0)))

    result = enqueue(job)
    testing.drain()

    assert returned(result) == 7


@pytest.mark.django_db(transaction=True)
def test_job_that_was_locked_at_the_publish_is_woken_afterwards():
    result = approve.enqueue()
    testing.drain()
    with transaction.atomic():
        Job.objects.select_for_update().get()
        in_another_thread(djbus.publish, "approved", 7)
    testing.drain()

    assert returned(result) == 7


def test_sweep_finds_what_the_first_release_left_undone():
    waiter, pruned = approve.enqueue(), enqueue(lambda job: job.sleep("rest", "1h"))
    testing.drain()
    djbus.publish("approved", 7)
    Wakeup.objects.all().delete()
    Job.objects.filter(pk=pruned.id).delete()
    assert upkeep.sweep_steps(Caller(), 0) == 0
    testing.drain()

    assert returned(waiter) == 7
    assert not Step.objects.filter(job_id=pruned.id).exists()


@pytest.mark.parametrize("has_begun", [True, False])
def test_retention_spares_events_that_a_job_may_want_for_30_days(settings, has_begun):
    settings.DJBUS = {"KEEP_FINISHED": "1h"}
    djbus.publish("approved", "too early")
    if has_begun:
        enqueue(lambda job: job.sleep("rest", "40d"))
    else:
        approve.using(delay="40d").enqueue()
    testing.drain()
    djbus.publish("approved", "wanted")

    testing.advance("29d")
    assert [event.payload for event in testing.published()] == ["wanted"]
    testing.advance("2d")
    assert not PublishedEvent.objects.exists()


@pytest.mark.parametrize("has_received", [True, False])
def test_retention_spares_events_for_code_that_is_deployed_later(settings, has_received):
    settings.DJBUS = {"KEEP_FINISHED": "1h"}
    late = enqueue(lambda job: None, delay="2d")
    djbus.publish("a", "wanted")
    approve.using(keep="7d").enqueue()
    if has_received:
        djbus.publish("approved")
    testing.drain()
    testing.advance("3d")
    code["job"] = lambda job: job.receive("a").payload
    testing.drain()

    assert returned(late) == "wanted"


def once_approved(function):
    @wraps(function)
    def wrapper():
        return function(djbus.current_job().receive("approved").payload)

    return wrapper


@djbus.task
@once_approved
def decorated(answer=None):
    return answer


def test_retention_spares_events_for_the_first_job_whose_decorator_receives(settings):
    settings.DJBUS = {"KEEP_FINISHED": "1h"}
    result = decorated.using(delay="2d").enqueue()
    djbus.publish("approved", "wanted")
    testing.advance("3d")
    testing.drain()

    assert returned(result) == "wanted"


def test_retention_spares_nothing_for_a_job_without_steps(settings):
    settings.DJBUS = {"KEEP_FINISHED": "1h"}
    scripted.using(delay="40d").enqueue()
    djbus.publish("approved")
    testing.advance("2h")
    assert not PublishedEvent.objects.exists()


def test_inline_publish_runs_the_job_that_waits():
    async def job(job):
        return (await job.areceive("a")).payload

    with testing.inline():
        result = enqueue(job, task=scripted_async)
        djbus.publish("a", 7)

    assert returned(result) == 7
