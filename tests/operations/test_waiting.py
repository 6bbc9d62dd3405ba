"""Cancelling waiting jobs, and running them now."""

from itertools import product

import pytest
from django.db import transaction

import djbus
from djbus import signals, testing
from djbus.exceptions import JobCancelled, JobNotFound, WrongState
from djbus.models import Job
from tests.insight import fleet
from tests.tasks import framework
from tests.tasks.listening import listening
from tests.tasks.samples import echo, fail, note, notes, run

pytestmark = pytest.mark.django_db
FINISHED = framework.signals.task_finished
HOUR = 3600
operations = pytest.mark.parametrize("operation", [djbus.cancel, djbus.run_now])


@pytest.fixture(params=["ready", "scheduled", "retrying"])
def waiting(request):
    task = fail.using(backoff=HOUR, delay=HOUR * (request.param == "scheduled"))
    job = run(task.enqueue(1)) if request.param == "retrying" else task.enqueue(0)
    assert Job.objects.get().state == request.param
    return job


def test_cancelled_job_never_runs_and_says_so(waiting):
    with listening(signals.job_cancelled, signals.job_discarded, FINISHED) as received:
        djbus.cancel(waiting)

    assert [(each.signal, each.result.id, each.result.status) for each in received] == [
        (signals.job_cancelled, waiting.id, "FAILED"),
        (FINISHED, waiting.id, "FAILED"),
    ]
    testing.advance(2 * HOUR)
    assert testing.drain() == 0
    assert run(waiting).errors[-1].exception_class is JobCancelled


def test_hurried_job_runs_at_once_with_no_attempt_spent(waiting):
    spent = Job.objects.get().attempts
    with listening(signals.job_hurried) as received:
        djbus.run_now(waiting)

    assert [(each.result.id, each.result.status) for each in received] == [(waiting.id, "READY")]
    assert run(waiting).return_value == spent + 1


def test_hurried_job_goes_first_of_its_priority():
    note.enqueue("older")
    note.using(priority=1).enqueue("urgent")
    djbus.run_now(note.enqueue("has_backlog"))
    testing.drain()

    assert notes() == ["urgent", "has_backlog", "older"]


def test_cancelled_job_stays_on_record_even_if_its_success_would_not():
    job = echo.using(keep=0).enqueue()
    djbus.cancel(job)
    testing.advance(60)

    assert djbus.why(job).code == "cancelled"


@operations
def test_operation_rolls_back_with_its_transaction(operation, waiting):
    before = Job.objects.values().get()
    with transaction.atomic():
        operation(waiting)
        transaction.set_rollback(True)

    assert Job.objects.values().get() == before


@pytest.mark.parametrize(
    ("operation", "state"),
    [
        (djbus.run_now, "running"),
        *product([djbus.cancel, djbus.run_now], ["succeeded", "dead", "cancelled"]),
    ],
)
def test_job_that_is_not_waiting_is_refused_and_left_alone(operation, state):
    job = fail.using(max_attempts=1).enqueue(int(state == "dead"))
    if state == "running":
        fleet.claim(fleet.worker())
    elif state == "cancelled":
        djbus.cancel(job)
    testing.drain(raise_errors=False)

    with (
        listening(signals.job_cancelled, signals.job_hurried, FINISHED) as received,
        pytest.raises(WrongState, match=f"job {job.id} is '{state}', and only a"),
    ):
        operation(job)

    assert (djbus.why(job).code, received) == (state, [])


@operations
@pytest.mark.parametrize("job", [987654321, "abc", None])
def test_job_that_does_not_exist_is_not_found(operation, job):
    with pytest.raises(JobNotFound):
        operation(job)


def test_job_whose_task_is_gone_can_be_hurried_and_cancelled_with_receivers_connected():
    job = echo.using(delay=HOUR).enqueue()
    Job.objects.update(task="shop.tasks.renamed")

    with listening(signals.job_hurried, signals.job_cancelled):
        djbus.run_now(job.id)
        djbus.cancel(job.id)

    assert djbus.why(job.id).code == "cancelled"
