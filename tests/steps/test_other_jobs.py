"""Subscribers and recurring tasks take steps as any job does."""

import pytest

import djbus
from djbus import testing
from djbus.tasks import registry
from tests.recurring.hosts import Code, elapse, history, ticks
from tests.steps.tasks import code, did

pytestmark = pytest.mark.django_db


def test_sleeping_run_of_a_recurring_task_is_an_overlap(ledger):
    def nap(job):
        job.step("first", did, "first")
        job.sleep("nap", "1d")
        did("woke")

    code["job"] = nap
    entry = {"task": "tests.steps.tasks.scripted", "schedule": "every 1m", "overlap": False}
    host = Code(slow=entry)
    for _ in range(2):
        elapse(60)
        host.fire()
        testing.drain()
    first, skipped = history("slow")
    assert (skipped.skipped, skipped.behind) == ("overlap", first.job_id)

    testing.drain(scheduled=True)
    elapse(60)
    host.fire()

    assert ledger.started() == ["first", "woke"]
    assert len(ticks("slow")) == 2


def welcome(event):
    job = djbus.current_job()
    job.step("greet", did, f"greet {event.payload}")
    job.sleep("a day", "1d")
    answer = job.receive(f"answers.{event.payload}")
    did(f"{event.payload} said {answer.payload}")


def test_subscriber_keeps_its_event_across_a_sleep_and_a_wait(ledger, monkeypatch):
    subscriber = djbus.subscribe("users.joined")(welcome)
    monkeypatch.setitem(globals(), "welcome", subscriber)
    try:
        djbus.publish("users.joined", "ada")
        testing.drain()
        testing.advance("60d")
        testing.drain()
        assert ledger.started() == ["greet ada"]
        djbus.publish("answers.ada", "yes")
        testing.drain()
    finally:
        registry.forget(subscriber)

    assert ledger.started() == ["greet ada", "ada said yes"]
