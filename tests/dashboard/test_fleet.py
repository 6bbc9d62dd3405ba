"""Processes, running jobs and breakers: what is said of them, and what can be asked."""

import pytest

import djbus
from djbus.models import Breaker, Job, Process
from tests.dashboard import rows
from tests.dashboard.visitor import staff

PROCESSES = "/bus/processes/"


def status(visitor):
    return visitor.refresh(PROCESSES).column("Processes", "Status")[0]


def findings():
    return {reason.code: str(reason) for reason in djbus.health().reasons}


def test_worker_shows_how_far_it_is_from_being_recycled(ana):
    limits = {"max_jobs": 10_000, "max_memory_mb": 512, "max_lifetime": 3600}
    rows.process(setup=limits, attempts=1240, memory=310 << 20, started_at=rows.ago(minutes=42))

    assert status(ana).endswith("1,240 / 10,000 jobs, 310 / 512 MB, up 42 min / 1 h")


def test_each_condition_of_a_process_is_put_in_words(ana):
    worker = rows.process(wished_by="bo", setup={"coroutines": 4})
    rows.jobs(6, "running", process=worker.id)
    busy = ana.refresh(PROCESSES).rows("Processes")[0]["Busy"]
    assert (busy.children[0], busy.one(class_="bus-aside").text) == ("4 / 4", "2 reserved")

    for condition, draining, words, finding in [
        (None, False, "Up Running 4 of up to 4 coroutines.", None),
        ("stalled", False, "Stalled Its loop has stopped", "process_stalled"),
        ("deaf", False, "Up Notifications do not reach it", "no_notifications"),
        ("quiet", False, "Quiet Quiet, as its supervisor is.", None),
        ("max_jobs", True, "Draining Recycling, having reached its max_jobs.", None),
        ("stuck", True, "Draining A job in it did not stop", None),
        ("operator", True, "Draining Stopped by bo.", None),
    ]:
        Process.objects.update(condition=condition, draining=draining)
        assert status(ana).startswith(words)
        assert {*findings()} & {"process_stalled", "no_notifications"} == {finding} - {None}


def test_process_is_made_quiet_resumed_and_stopped_alone(ana):
    worker, other = rows.process(queues=["mail"]), rows.process(queues=["sms"])
    job = rows.job()

    ana.press(ana.refresh(PROCESSES).button("process_quiet"))
    Process.objects.filter(wish="quiet").update(condition="quiet")
    assert status(ana).startswith("Quiet Made quiet by ana.")
    assert "An operator has made them quiet" in str(djbus.why(job))

    page = ana.refresh(PROCESSES)
    ana.press(page.button("process_unquiet"))
    question = ana.press(page.button("process_stop"))
    assert "A new worker takes its place" in question.text
    assert not Process.objects.exclude(wish=None).exists()

    ana.answer(question)
    assert "Asked to stop by ana" in status(ana)
    assert "has ended, or is ending" in ana.press(page.button("process_unquiet")).text
    assert dict(Process.objects.values_list("id", "wish")) == {worker.id: "stop", other.id: None}


def test_only_a_live_supervisor_or_worker_can_be_stopped(ana):
    supervisor = rows.process("supervisor")
    scheduler = rows.process("scheduler", supervisor=supervisor.id)
    rows.process(supervisor=supervisor.id, draining=True)
    rows.process(supervisor=supervisor.id, beat_at=rows.ago(hours=1))

    page = ana.refresh(PROCESSES)

    assert [bool(cell) for cell in page.column("Processes", "Actions")] == [True] + [False] * 3
    assert "This whole runbus drains and exits" in ana.press(page.button("process_stop")).text
    ana.press(f"/bus/actions/process_stop/?process={scheduler.id}", confirm=1)
    assert not Process.objects.exclude(wish=None).exists()


def test_cancelled_job_says_that_it_still_runs(ana):
    job, other = rows.jobs(2, "running", process=rows.process().id)

    report = ana.confirm(ana.refresh(f"/bus/jobs/{job}/").button("stop"))

    assert report.text.startswith(f"Asked job {job} to stop.")
    assert [djbus.why(one).code for one in (job, other)] == ["cancelling", "running"]
    assert str(djbus.why(job)).startswith("Cancelled by ana, and still running on web-1.")


def test_attempt_that_was_cancelled_is_not_said_to_have_succeeded(ana):
    job = rows.job("cancelled", started_at=rows.ago(), last_started_at=rows.ago(), attempts=1)

    latest = ana.refresh(f"/bus/jobs/{job}/").one(class_="bus-timeline").all("li")[0]

    assert latest.text.startswith("Cancelled")


def test_stack_is_asked_of_its_worker_and_shown_for_that_attempt_only(ana):
    worker, _ = rows.process(), rows.process()
    job = rows.job("running", process=worker.id)
    url, blind = f"/bus/jobs/{job}/", staff("view_bus", "operate_bus")
    ask = ana.refresh(url).button("stack")

    assert blind.post(ask).status_code == 403
    ana.press(ask)
    assert Process.objects.get(stacks_wanted=True) == worker

    Process.objects.update(stacks={str(job): "k-frames"}, stacks_at=rows.ago(seconds=1))
    assert ana.refresh(url).one(id="stack").text == "k-frames"
    assert "k-frames" not in blind.refresh(url).html
    Job.objects.update(claimed_at=rows.ago())
    assert not ana.refresh(url).all(id="stack")
    Job.objects.all().delete()
    assert "not running any more" in ana.press(ask).text


def trip(kind):
    name, until = {"task": rows.TASK, "queue": "mail"}[kind], rows.ago(minutes=-5, seconds=-2)
    times = {"opened_at": rows.ago(minutes=9), "open_until": until}
    Breaker.objects.create(kind=kind, name=name, failures=5, trips=1, **times)


@pytest.mark.parametrize("kind", ["task", "queue"])
def test_open_breaker_is_in_the_verdict_and_says_when_its_jobs_resume(db, kind):
    worker = rows.process()
    trip(kind)
    assert f"The breaker paused this {kind} 9 min ago; 5 attempts" in findings()["breaker_open"]

    job = rows.job()
    assert djbus.why(job).code == "breaker_open"
    assert "One job is tried in 5 min" in str(djbus.why(job))

    trial = rows.job("running", process=worker.id)
    Breaker.objects.update(open_until=rows.ago(seconds=1), trial=trial)
    assert f"Job {trial} is its trial" in str(djbus.why(job))


@pytest.mark.parametrize(
    ("kind", "page"), [("task", ""), ("task", "locks/"), ("queue", ""), ("queue", "queues/")]
)
def test_resume_closes_a_breaker(ana, kind, page):
    trip(kind)
    shown = ana.refresh(f"/bus/{page}")
    place = shown if page else shown.one(class_="bus-verdict")

    ana.press(place.one("button", formaction=True)["formaction"])

    assert not Breaker.objects.exists()
