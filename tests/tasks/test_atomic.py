import pytest
from django.db import transaction

import djbus
from djbus import testing
from djbus.models import Job
from tests.project.models import Note
from tests.tasks.samples import note, notes, run


@pytest.fixture(
    autouse=True,
    params=[
        pytest.param("in a transaction", marks=pytest.mark.django_db),
        pytest.param("in autocommit", marks=pytest.mark.django_db(transaction=True)),
    ],
)
def both_kinds_of_test():
    pass


@djbus.task(atomic=True, max_attempts=2)
def transfer(ending):
    Note.objects.create(text="own write")
    note.enqueue("child")
    transaction.on_commit(lambda: Note.objects.create(text="hook"))
    if ending == "fail" or (ending == "fail once" and djbus.current_job().attempt == 1):
        raise ConnectionError
    if ending == "snooze":
        raise djbus.Snooze(30)
    if ending == "doomed":
        transaction.set_rollback(True)
    return 1j if ending == "unstorable" else ending


@djbus.task(atomic=True)
def fail_after_commit():
    Note.objects.create(text="own write")
    transaction.on_commit(lambda: 1 / 0)


def test_effects_of_a_retried_task_happen_once():
    result = run(transfer.enqueue("fail once"), scheduled=True)

    assert (result.return_value, notes()) == ("fail once", ["own write", "hook", "child"])


@pytest.mark.parametrize("ending", ["fail", "snooze", "unstorable", "doomed"])
def test_attempt_without_success_leaves_no_effect(ending):
    result = run(transfer.enqueue(ending))

    assert result.status == ("FAILED" if ending == "unstorable" else "READY")
    assert (notes(), testing.enqueued(note)) == ([], [])


def test_without_atomic_the_writes_of_a_failed_attempt_stay():
    run(transfer.using(atomic=False).enqueue("fail"))

    assert sorted(notes()) == ["child", "hook", "own write"]


def test_failing_commit_hook_does_not_rerun_the_task():
    result = run(fail_after_commit.enqueue(), scheduled=True)

    assert (result.status, notes(), Job.objects.count()) == ("SUCCESSFUL", ["own write"], 0)
