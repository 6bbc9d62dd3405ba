"""Results and canvases under a real `runbus`, whose workers are killed."""

from collections import Counter

import pytest
from billiard.exceptions import WorkerLostError
from celery import chord
from celery.exceptions import ChordError, TaskRevokedError, TimeLimitExceeded

import djbus
from djbus.models import DeadJob, FinishedJob, Job, Process
from tests.contrib.celery import crash_tasks as tasks
from tests.contrib.celery.crash_tasks import app, errback, step
from tests.support.waiting import PATIENCE, wait_for


@pytest.fixture
def host(runbus):
    code = {"crashes/__init__.py": "", "crashes/tasks.py": f"import {tasks.__name__}"}
    startup = 'INSTALLED_APPS = [*INSTALLED_APPS, "crashes"]'
    flags = ("--processes", "1", "--threads", "1")
    return runbus(*flags, code=code, startup=startup, DJBUS={"GRACE": 0.1})


def test_a_nested_canvas_sends_each_task_once_wherever_its_worker_is_killed(host, ledger):
    line = step.s(name="first") | step.s(name="second")
    inner = chord([line, step.s(name="member")], step.s(name="inner body"))
    result = chord([inner, step.s(name="beside")], step.s(name="outer body"))()

    inner_value = ["inner body", [["second", ["first"]], ["member"]]]
    assert result.get(3 * PATIENCE) == ["outer body", [inner_value, ["beside"]]]
    assert len(ledger.entries("kill")) == 3
    assert (FinishedJob.objects.count(), Job.objects.count(), DeadJob.objects.count()) == (6, 0, 0)
    starts = Counter(ledger.started())
    # The member that ended last in the inner chord ran again, and so did the first link.
    assert (starts["first"], starts["second"] + starts["member"], starts.total()) == (2, 3, 8)


def test_a_crash_a_time_limit_and_a_terminate_reach_the_result_and_the_canvas(host, ledger):
    member = tasks.fragile.s().on_error(errback.s())
    crashed = member.freeze()
    body = chord([member, step.s(name="member")], step.s(name="body").on_error(errback.s()))()
    assert isinstance(crashed.get(PATIENCE, propagate=False), WorkerLostError)
    assert isinstance(body.get(PATIENCE, propagate=False), ChordError)
    assert Counter(one.name for one in ledger.entries("errback")) == {
        "WorkerLostError": 1,
        "ChordError": 1,
    }
    djbus.redrive(DeadJob.objects.get().id)
    wait_for(lambda: app.AsyncResult(body.id).successful())
    assert app.AsyncResult(body.id).get() == ["body", ["mended", ["member"]]]

    with pytest.raises(TimeLimitExceeded):
        tasks.slow.apply_async(link_error=errback.s()).get(PATIENCE)
    wait_for(lambda: ledger.entries("errback", "TimeLimitExceeded"))

    endless = tasks.endless.delay()
    wait_for(lambda: endless.state == "COPYING")
    job = Job.objects.get(task=tasks.endless.name)
    shown = Process.objects.filter(id=job.process).values_list("progress", flat=True)
    wait_for(lambda: (shown.get() or {}).get(str(job.id)) == [3, 4, "COPYING"])
    endless.revoke(terminate=True)
    with pytest.raises(TaskRevokedError):
        endless.get(PATIENCE)
    assert len(ledger.entries("errback")) == 3
