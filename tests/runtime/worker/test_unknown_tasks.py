from datetime import timedelta

import pytest
from django.db.models import F
from django.db.models.functions import Now

from djbus.models import DeadJob, FinishedJob, Job
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import all_ended, failures, returned
from tests.support.waiting import wait_for

OLD = """
import djbus
from tests.project.ledger import Ledger

@djbus.task(max_attempts=1)
def ship(order):
    Ledger().record("start", "old ship")
"""

NEW = """
import djbus
from tests.project.ledger import Ledger

@djbus.task(max_attempts=1)
def ship(order, express=False):
    Ledger().record("start", "new ship")

@djbus.task(max_attempts=1)
def refund(order):
    Ledger().record("start", "refund")
"""

ENQUEUE = """
import invoices, shop
shop.ship.enqueue(1, express=True)
shop.ship.enqueue(2, True)
shop.refund.enqueue(3)
invoices.refund.enqueue(4)
"""


@pytest.fixture
def new_code(site):
    project = site(code={"shop.py": NEW, "invoices.py": NEW})
    project.shell(ENQUEUE)
    return project


@pytest.fixture
def old_host(new_code, runbus):
    host = runbus(code={"shop.py": OLD})
    wait_for(lambda: Job.objects.filter(state="scheduled", cause="unknown_task").count() == 4)
    return host


def let_time_pass(duration):
    Job.objects.update(unknown_since=F("unknown_since") - duration, run_at=Now())


def statuses(model):
    """As this process sees them, which has neither the old code nor the new."""
    return [mark.get_backend().get_result(str(job.id)).status for job in model.objects.all()]


def test_jobs_that_need_newer_code_wait_for_it_and_spend_no_attempt(new_code, old_host, ledger):
    assert returned(mark.enqueue("other")) == "other"
    assert "shop.refund" in old_host.log
    assert old_host.stop() == 0
    assert set(Job.objects.values_list("attempts", flat=True)) == {0}
    assert statuses(Job) == ["READY"] * 4

    new_code.runbus()

    all_ended()
    assert sorted(ledger.started()) == ["new ship", "new ship", "other", "refund", "refund"]
    assert failures() == []


def test_jobs_whose_code_never_comes_are_dead_after_an_hour(old_host, ledger):
    claims = set(Job.objects.values_list("id", "claim"))
    let_time_pass(timedelta(minutes=58))
    wait_for(
        lambda: (
            len(set(Job.objects.filter(state="scheduled").values_list("id", "claim")) - claims) == 4
        )
    )

    wait_for(lambda: let_time_pass(timedelta(minutes=3)) or not Job.objects.exists())

    jobs = DeadJob.objects.order_by("id")
    assert [job.cause for job in jobs] == ["unknown_task"] * 4
    assert all(job.task in job.message for job in jobs)
    assert statuses(DeadJob) == ["FAILED"] * 4
    assert "express" in jobs[0].message
    assert ledger.started() == []


def test_job_stored_under_a_former_name_finds_its_task(runbus, ledger):
    renamed = NEW.replace("(max_attempts=1)\ndef refund", '(aliases=["gone.repay"])\ndef refund')
    mark.enqueue("any")
    Job.objects.update(task="gone.repay")

    runbus(
        WORKERS_ONLY,
        code={"shop/tasks.py": renamed},
        INSTALLED_APPS=["djbus", "tests.project", "shop"],
    )

    all_ended()
    assert ledger.started() == ["refund"]


def test_row_that_names_no_task_is_never_called(runbus, ledger):
    paths = [
        "tests.project.misbehaving.not_a_task",
        "tests.project.misbehaving.NotATask",
        "tests.project.misbehaving.lookalike",
        "tests.project.tasks.mark.func",
        "tests.project.tasks",
        "exits.on_import",
        "broken.on_import",
        "..relative",
        "dotless",
        "",
    ]
    for path in paths:
        Job.objects.filter(pk=mark.enqueue(path).id).update(task=path)
    code = {"exits.py": "raise SystemExit(3)", "broken.py": "def"}

    host = runbus(WORKERS_ONLY, code=code)

    assert returned(mark.enqueue("other")) == "other"
    wait_for(lambda: not Job.objects.filter(state__in=["ready", "running"]).exists())
    assert ledger.started() == ["other"]
    assert FinishedJob.objects.count() == 1
    assert not Job.objects.filter(crashes__gt=0).exists()
    assert host.stop() == 0
