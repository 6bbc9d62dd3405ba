from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import transaction

import djbus
from djbus import signals, testing
from djbus.exceptions import JobDiscarded, WrongState
from djbus.models import DeadJob, FailedEvent, Job
from tests.tasks import framework
from tests.tasks.listening import listening
from tests.tasks.samples import echo, fail, note, notes, run

pytestmark = pytest.mark.django_db
FINISHED = framework.signals.task_finished
operations = pytest.mark.parametrize("operation", [djbus.redrive, djbus.discard])


@djbus.task(max_attempts=1)
def operate_on_itself(name):
    getattr(djbus, name)(djbus.current_job().id)


@pytest.fixture
def dead():
    task = fail.using(max_attempts=2, priority=7, queue_name="mail", labels={"a": "b"})
    return run(task.enqueue(), scheduled=True)


@pytest.mark.parametrize("spell", [lambda job: job, lambda job: job.id, lambda job: int(job.id)])
def test_redriven_job_is_ready_under_its_id_with_its_options_and_history(dead, spell):
    djbus.redrive(spell(dead))

    [again] = testing.enqueued()
    assert (again.id, again.task, again.status) == (dead.id, dead.task, "READY")
    assert (again.errors, again.attempts, again.finished_at) == (dead.errors, 0, None)
    assert (Job.objects.get().labels, DeadJob.objects.count()) == ({"a": "b"}, 0)


def test_redriven_job_has_a_full_set_of_attempts(dead):
    djbus.redrive(dead)

    assert (run(dead, scheduled=True).status, dead.attempts) == ("FAILED", 2)
    assert [event.attempt for event in FailedEvent.objects.order_by("id")] == [1, 2, 1, 2]


def test_redriven_job_can_succeed(dead):
    DeadJob.objects.update(task=echo.module_path)
    djbus.redrive(dead)

    assert (run(dead).status, dead.attempts, len(dead.errors)) == ("SUCCESSFUL", 1, 2)


def test_redrive_can_choose_another_queue(dead):
    with pytest.raises(ValueError, match="queue_name"):
        djbus.redrive(dead, queue_name="")
    djbus.redrive(dead, queue_name="slow")

    assert fail.get_result(dead.id).task.queue_name == "slow"


def test_redriven_job_of_a_missing_task_gets_another_hour(dead):
    DeadJob.objects.update(task="gone.task")
    for _ in range(2):
        djbus.redrive(dead)
        assert run(dead).status == "READY"
        testing.advance(timedelta(minutes=61))
        assert run(dead).status == "FAILED"


def test_discarded_dead_job_keeps_its_history_as_long_as_finished_jobs_do(dead):
    last_attempted_at = dead.last_attempted_at
    djbus.discard(dead)

    assert (run(dead).status, DeadJob.objects.count()) == ("FAILED", 0)
    assert [e.exception_class for e in dead.errors] == [ConnectionError] * 2 + [JobDiscarded]
    assert (dead.attempts, dead.last_attempted_at) == (2, last_attempted_at)
    testing.advance(timedelta(days=8))
    assert not FailedEvent.objects.exists()
    with pytest.raises(framework.TaskResultDoesNotExist):
        dead.refresh()


@pytest.mark.parametrize("delay", [0, 60])
def test_discarded_waiting_job_never_runs(delay):
    result = note.using(delay=delay).enqueue("ran")
    djbus.discard(result)

    assert (run(result, scheduled=True).status, notes()) == ("FAILED", [])
    assert (result.attempts, result.started_at, result.finished_at is None) == (0, None, False)


def test_only_a_dead_job_can_be_redriven():
    with pytest.raises(WrongState, match=r"'ready'.*only a dead job"):
        djbus.redrive(echo.enqueue())


@operations
def test_succeeded_discarded_or_running_job_is_refused(operation, dead):
    with pytest.raises(WrongState, match="'succeeded'"):
        operation(run(echo.enqueue()))
    djbus.discard(dead)
    with pytest.raises(WrongState, match="'discarded'"):
        operation(dead)
    operate_on_itself.enqueue(operation.__name__)
    with pytest.raises(WrongState, match="'running'"):
        testing.drain()


@operations
@pytest.mark.parametrize("wrong", [10**17, "abc", -1, True, None, 10**5000, echo], ids=type)
def test_what_is_no_job_is_not_found(operation, wrong, dead):
    with pytest.raises(LookupError) as caught:
        operation(wrong)

    assert isinstance(caught.value, djbus.BusError)
    assert DeadJob.objects.count() == 1


@operations
def test_operation_is_part_of_the_callers_transaction(operation, dead):
    with suppress(KeyError), transaction.atomic():
        operation(dead)
        raise KeyError

    assert (DeadJob.objects.count(), fail.get_result(dead.id)) == (1, dead)


def test_redrive_is_announced(dead):
    with listening(signals.job_redriven, FINISHED) as received:
        djbus.redrive(dead)

    assert [(each.signal, each.sender, each.result) for each in received] == [
        (signals.job_redriven, djbus.Backend, fail.get_result(dead.id))
    ]


def test_discard_sends_finished_only_for_a_job_that_had_not_ended(dead):
    waiting = echo.enqueue()
    with listening(signals.job_discarded, FINISHED) as received:
        djbus.discard(dead)
        djbus.discard(waiting)

    assert [(each.signal, each.result.id, each.result.status) for each in received] == [
        (signals.job_discarded, dead.id, "FAILED"),
        (signals.job_discarded, waiting.id, "FAILED"),
        (FINISHED, waiting.id, "FAILED"),
    ]
