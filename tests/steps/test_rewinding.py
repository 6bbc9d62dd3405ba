"""Redriving from a step over each kind of step, and what becomes of abandoned children."""

import pytest
from django.db import connection

import djbus
from djbus import signals, testing
from djbus.models import DeadJob, FinishedJob, Job
from tests.steps.tasks import approve, child, did, enqueue, fail
from tests.support.databases import connect
from tests.support.jobs import returned, row

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


def drain():
    testing.drain(raise_errors=False)


def test_rewind_takes_the_same_event_sleeps_again_and_walks_from_the_first_row(ledger):
    def job(job):
        event = job.receive("go", name="wait")
        job.sleep("nap", "1d")
        rows = job.each("walk", ["a", "b"], lambda page: did(page[0]), size=1)
        job.step("last", fail, "last", 1)
        return [event.payload, rows]

    result = enqueue(job, max_attempts=1)
    djbus.publish_many([("go", "first"), ("go", "second")])
    drain()
    testing.advance("1d")
    drain()

    djbus.redrive(result, from_step="wait")
    drain()
    testing.advance("23h")
    drain()
    assert djbus.why(result).code == "sleeping"
    testing.advance("1h")
    drain()
    assert returned(result) == ["first", 2]
    assert ledger.started() == ["a", "b", "last"] * 2


def test_rewind_over_an_unfinished_call_ends_its_children_and_makes_new_ones(ledger):
    def job(job):
        try:
            return job.call("two", [djbus.job(approve), djbus.job(child, "a", failures=1)])
        finally:
            fail("parent", 1)

    result = enqueue(job, max_attempts=1)
    drain()
    waiting, dead = Job.objects.get().id, DeadJob.objects.exclude(id=result.id).get().id

    djbus.redrive(result, from_step="two")
    drain()
    assert row(result).state == "blocked"
    ended = FinishedJob.objects.filter(cause="parent").values_list("id", "outcome")
    assert dict(ended) == {waiting: "cancelled", dead: "discarded"}
    djbus.publish("approved", "yes")
    drain()
    assert returned(result) == ["yes", "a"]


@pytest.mark.django_db(transaction=True)
def test_cancel_discards_a_dead_child_and_waits_for_no_lock_on_it():
    result = enqueue(lambda job: job.call("one", djbus.job(child, "a", failures=1)))
    drain()
    dead, heard = DeadJob.objects.get().id, []

    def receiver(task_result, **_):
        heard.append(int(task_result.id))

    signals.job_discarded.connect(receiver)
    with connect(connection.settings_dict) as session, session.transaction():
        session.execute("SELECT FROM djbus_deadjob FOR UPDATE")
        djbus.cancel(result)
        assert DeadJob.objects.exists()
    drain()

    assert (DeadJob.objects.exists(), heard) == (False, [dead])
    assert f"as its parent, job {result.id}, no longer waits" in str(djbus.why(dead))
    assert str(djbus.why(dead)).startswith("Discarded")
