import pytest

import djbus
from djbus import testing
from djbus.exceptions import InvalidOption
from djbus.models import Job
from tests.workflows.tasks import apologise, give, guarded, step

pytestmark = pytest.mark.django_db


def test_it_is_given_the_arguments_labels_and_cause_of_a_dead_job(ledger):
    job = guarded.using(labels={"shop": "7"}, max_attempts=2).enqueue("a", 9, seconds=0)
    testing.drain(scheduled=True, raise_errors=False)
    [apology] = ledger.entries("apology")
    assert (apology.name, apology.arguments) == ("a", [[9], {"seconds": 0}])
    assert (apology.job_id, apology.task) == (job.id, "tests.workflows.tasks.step")
    assert (apology.outcome, apology.code, apology.labels) == ("dead", "exhausted", {"shop": "7"})
    assert apology.sentence == f"Job {job.id} ended as dead (exhausted): ConnectionError: a failed"


def test_success_and_a_retried_attempt_do_not_fire_it(ledger):
    guarded.using(max_attempts=2).enqueue("a", failures=1)
    testing.drain(scheduled=True, raise_errors=False)
    assert len(ledger.starts("a")) == 2
    assert ledger.entries("apology") == []


def test_it_fires_once_however_often_the_job_dies_or_is_discarded(ledger):
    job = guarded.enqueue("a", failures=9)
    for act in (djbus.redrive, djbus.redrive, djbus.discard):
        testing.drain(raise_errors=False)
        act(job)
    testing.drain()
    assert len(ledger.entries("apology")) == 1


def test_every_other_end_fires_it(ledger):
    first = guarded.enqueue("cancelled")
    guarded.using(after=[first]).enqueue("dependant")
    djbus.cancel(first)
    guarded.using(delay=100, expires=200).enqueue("expired")
    with djbus.batch() as batch:
        guarded.enqueue("member")
    batch.cancel()
    testing.advance(300)
    testing.drain()
    assert sorted((one.name, one.outcome, one.code) for one in ledger.entries("apology")) == [
        ("cancelled", "cancelled", "cancelled"),
        ("dependant", "cancelled", "dependency"),
        ("expired", "expired", "expired"),
        ("member", "cancelled", "batch"),
    ]


def test_bulk_jobs_and_a_dotted_path_fire_it(ledger):
    by_path = step.using(on_failure=apologise.module_path)
    djbus.enqueue_many(djbus.job(by_path, name, failures=1) for name in "ab")
    testing.drain(raise_errors=False)
    assert sorted(one.name for one in ledger.entries("apology")) == ["a", "b"]


@pytest.mark.parametrize("handler", ["tests.workflows.tasks.absent", "os.getcwd", 7, print])
def test_handler_that_is_no_task_is_refused(handler):
    with pytest.raises(InvalidOption, match="on_failure"):
        step.using(on_failure=handler).enqueue("a")
    assert not Job.objects.exists()


def test_handler_that_cannot_take_the_arguments_is_refused():
    with pytest.raises(djbus.BusError, match="give"):
        step.using(on_failure=give).enqueue("a", failures=1)
    assert not Job.objects.exists()


def test_system_check_names_a_declared_handler_that_does_not_exist(site):
    code = """
        import djbus

        @djbus.task(on_failure="shop.tasks.apologize")
        def charge(): ...
    """
    project = site(code={"shop/tasks.py": code}, INSTALLED_APPS=["djbus", "shop"])
    check = project.manage("check", check=False)
    assert check.status == 1
    assert "djbus.E004" in check.log
    assert "shop.tasks.apologize" in check.log
