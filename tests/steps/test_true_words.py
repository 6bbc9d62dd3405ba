"""What is said of a job with steps, and of the jobs and events around it, is true."""

import pytest

import djbus
from djbus import testing
from djbus.events import routes, subscribers
from djbus.models import FinishedJob, PublishedEvent
from tests.cli.console import bus
from tests.dashboard.visitor import EVERYTHING, staff
from tests.steps.tasks import child, did, enqueue

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


@djbus.task
def sign_in(user, password):
    return f"{user} used {password}"


def drain():
    testing.drain(raise_errors=False)


def test_event_that_woke_a_job_is_not_unrouted(monkeypatch):
    monkeypatch.setattr(subscribers, "declared", list)
    monkeypatch.setattr(routes, "_table", None)
    enqueue(lambda job: job.receive("go").topic)
    drain()
    djbus.pause("default")
    djbus.publish("go", 1)
    drain()

    ana = staff(*EVERYTHING)
    for url in ("/bus/events/", f"/bus/events/{PublishedEvent.objects.get().id}/"):
        text = ana.open(url).text
        assert ("t woke" in text, "Unrouted" in text) == (True, False)
    assert "woke a job" in bus("events").out
    djbus.resume("default")
    drain()
    assert FinishedJob.objects.get().result == '"go"'
    assert "woke a job" in bus("events").out


def test_job_behind_an_ordered_key_says_what_the_holder_waits_for():
    def job(job):
        job.receive("go")
        job.sleep("nap", "1d")
        job.call("one", djbus.job(child.using(queue_name="apart"), "a"))

    djbus.pause("apart")
    head, behind = (enqueue(job, ordered=djbus.Ordered("k")) for _ in range(2))
    drain()
    assert "which waits for an event." in str(djbus.why(behind))
    djbus.publish("go", 1)
    drain()
    assert "which is sleeping." in str(djbus.why(behind))
    djbus.run_now(head)
    assert "which has begun and waits to go on." in str(djbus.why(behind))
    drain()
    assert "which waits for its child jobs." in str(djbus.why(behind))

    assert "Queue paused" in str(djbus.why(head))
    assert "is a child of" not in str(djbus.why(head))
    assert bus("show", head.id).out.count("Woken early") == 1


def test_cancelling_a_half_done_job_says_that_its_steps_stay_done():
    result = enqueue(lambda job: [job.step("charge", did, "charge"), job.sleep("nap", "1d")])
    drain()
    ana = staff(*EVERYTHING)
    question = ana.press(ana.open(f"/bus/jobs/{result.id}/").button("cancel"))
    assert ("steps stay done" in question.text, "never runs" in question.text) == (True, False)
    ana.answer(question)
    assert "steps stay done" in str(djbus.why(result))


def test_dead_backfill_has_no_time_left():
    result = enqueue(
        lambda job: job.each("walk", [1, 0, 1], lambda page: 1 / page[0], size=1), max_attempts=1
    )
    drain()
    shown = " ".join(bus("show", result.id).out.split())
    assert ("1 of 3 rows done" in shown, "work left" in shown) == (True, False)


def test_results_of_a_call_hide_the_secrets_of_its_children():
    def job(job):
        job.call("in", [djbus.job(child, "plain"), djbus.job(sign_in, "ana", "hunter2-hunter2")])

    result = enqueue(job)
    drain()
    shown = bus("show", result.id).out
    assert ("ana used" in shown, "hunter2" in shown) == (True, False)

    FinishedJob.objects.exclude(id=result.id).delete()
    shown = bus("show", result.id).out
    assert ('"plain"' in shown, "hunter2" in shown) == (True, False)
