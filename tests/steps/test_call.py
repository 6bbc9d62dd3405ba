"""`call`: child jobs, and their parent."""

import pytest

import djbus
from djbus import testing
from djbus.exceptions import StepError
from djbus.models import DeadJob, Dependency, FinishedJob, Job
from tests.limits.desk import Desk
from tests.steps.tasks import approve, child, enqueue, fail, scripted, scripted_async
from tests.support.jobs import returned, row

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


def test_children_are_made_once_and_give_their_results_in_order(ledger):
    def job(job):
        one = job.call("one", djbus.job(child.using(keep=0), "a"))
        many = job.call("many", (djbus.job(child.using(delay=3 - n), f"b{n}") for n in range(3)))
        job.step("flaky", fail, "flaky", times=1)
        return [one, many, job.call("none", [])]

    result = enqueue(job)
    testing.drain(scheduled=True, raise_errors=False)

    assert returned(result) == ["a", ["b0", "b1", "b2"], []]
    assert ledger.started() == ["a", "b2", "b1", "b0", "flaky", "flaky"]
    assert not Dependency.objects.exists()


def test_dead_child_holds_its_parent_until_a_redrive():
    result = enqueue(lambda job: job.call("one", djbus.job(child, "a", failures=1)))
    testing.drain(scheduled=True, raise_errors=False)
    assert row(result).state == "blocked"

    djbus.redrive(DeadJob.objects.get().id)
    testing.drain()
    assert returned(result) == "a"


def test_child_that_is_dropped_cancels_its_parent_and_its_siblings():
    jobs = [djbus.job(approve), djbus.job(child, "a", failures=1)]
    result = enqueue(lambda job: job.call("two", jobs))
    testing.drain(raise_errors=False)
    djbus.discard(DeadJob.objects.get().id)
    testing.drain()

    assert not Job.objects.exists()
    assert FinishedJob.objects.get(pk=result.id).cause == "dependency"


def test_cancel_reaches_children_and_theirs_but_no_job_that_only_held_a_key():
    def job(job, depth):
        shared = djbus.job(approve.using(unique=djbus.Unique("shared")))
        running = djbus.job(child.using(queue_name="apart"), "runs")
        job.call("down", [djbus.job(scripted, depth - 1), shared] if depth else running)

    stranger = approve.using(unique=djbus.Unique("shared")).enqueue()
    djbus.pause("apart")
    result = enqueue(job, 2)
    testing.drain()
    djbus.resume("apart")
    [running] = Desk(queue="apart").claim()
    djbus.cancel(result.id)
    testing.drain()

    left = dict(Job.objects.values_list("id", "cancelled_by"))
    assert left == {int(stranger.id): None, running.id: ""}
    assert FinishedJob.objects.filter(outcome="cancelled", cause="parent").count() == 2


def test_results_of_after_are_apart_from_those_of_children():
    def job(job):
        before = list(job.results())
        return [before, job.call("one", djbus.job(child, "child")), list(job.results())]

    result = enqueue(job, after=child.enqueue("earlier"))
    testing.drain()

    assert returned(result) == [["earlier"], "child", ["earlier"]]


@pytest.mark.parametrize(
    "key",
    [
        {"unique": djbus.Unique("k")},
        {"unique": djbus.Unique("k", on_conflict="replace")},
        {"ordered": djbus.Ordered("k")},
    ],
)
def test_child_that_would_wait_for_its_parent_is_refused(key):
    enqueue(lambda job: job.call("one", djbus.job(child.using(**key), "a")), **key)
    with pytest.raises(StepError, match="would never end"):
        testing.drain()
    assert not Job.objects.exists()


def test_inline_runs_the_children_of_an_async_parent():
    async def job(job):
        return await job.acall("two", [djbus.job(child, "a"), djbus.job(child, "b")])

    with testing.inline():
        assert enqueue(job, task=scripted_async).return_value == ["a", "b"]
