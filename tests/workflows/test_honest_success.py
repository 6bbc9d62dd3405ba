"""No callback or dependant takes work for done that was deduplicated, put off or rolled back."""

from contextvars import copy_context
from functools import partial

import pytest
from django.db import transaction

import djbus
from djbus import testing
from djbus.exceptions import DuplicateJob, JobNotFound, WrongState
from djbus.models import Job
from tests.limits.desk import Desk
from tests.support.threads import in_another_thread
from tests.workflows.tasks import callbacks, called_back, give, step

pytestmark = pytest.mark.django_db

unique = step.using(unique=djbus.Unique("key"))
replacing = step.using(unique=djbus.Unique("key", on_conflict="replace"))
FAILED = [("on_failure", (1, 0, 0, 1)), ("on_finish", (1, 0, 0, 1))]
either_way = pytest.mark.parametrize("enqueue", [lambda call: call.enqueue(), djbus.enqueue_many])


@either_way
def test_duplicate_is_refused_unless_its_holder_comes_after_the_same_jobs(enqueue):
    done = give.enqueue(0)
    testing.drain()
    shared, other = give.enqueue(1), give.enqueue(2)
    unique.using(after=shared).enqueue("holder")

    enqueue(djbus.job(unique.using(after=[done, shared]), "honoured"))
    with pytest.raises(DuplicateJob, match=f"does not wait for job {other.id}"):
        enqueue(djbus.job(unique.using(after=[shared, other]), "refused"))
    assert Job.objects.count() == 3


@either_way
@pytest.mark.parametrize("task", [unique, replacing])
@pytest.mark.parametrize("is_running", [False, True])
def test_batch_waits_for_the_work_of_a_held_key(ledger, enqueue, task, is_running):
    task.enqueue("fails", failures=1)
    claims = Desk().claim() if is_running else []
    with djbus.batch(**callbacks()):
        enqueue(djbus.job(task, "fails", failures=1))
    for claim in claims:
        Desk().bury(claim)
    testing.drain(raise_errors=False)

    assert called_back(ledger) == FAILED


@either_way
def test_holder_moves_to_an_inner_batch_but_not_to_an_unrelated_one(enqueue):
    with djbus.batch() as outer:
        replacing.enqueue("first")
        with djbus.batch() as inner:
            enqueue(djbus.job(replacing, "second"))
        enqueue(djbus.job(replacing, "third"))
    with djbus.batch(), pytest.raises(DuplicateJob, match=f"member of batch {inner.id}"):
        enqueue(djbus.job(replacing, "refused"))

    assert outer.counts() == inner.counts() == (1, 1, 0, 0)
    assert [job.args for job in testing.enqueued()] == [["third"]]


@pytest.mark.django_db(transaction=True)
def test_batch_waits_for_the_jobs_of_its_commit_hooks(ledger):
    with transaction.atomic():
        with djbus.batch(**callbacks()):
            transaction.on_commit(testing.drain)
            transaction.on_commit(partial(step.enqueue, "fails", failures=1))
        transaction.on_commit(partial(give.enqueue, "no member"))
    testing.drain(raise_errors=False)

    assert called_back(ledger) == FAILED


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("broken", ["its own", "an earlier"])
def test_batch_fails_if_its_commit_hooks_do_not_all_run(ledger, broken):
    @transaction.atomic
    def open_batch():
        transaction.on_commit(lambda: 1 / (broken == "its own"))
        with djbus.batch(**callbacks()):
            transaction.on_commit(lambda: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        open_batch()
    testing.advance(0 if broken == "its own" else 3601)
    testing.drain()

    assert called_back(ledger) == FAILED


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("is_bulk", [False, True])
def test_job_that_keeps_no_row_counts_as_succeeded_only_if_it_was_committed(is_bulk):
    def enqueued(rolls_back):
        call = djbus.job(give.using(keep=0), 1)
        with transaction.atomic():
            result = give.get_result(*djbus.enqueue_many(call)) if is_bulk else call.enqueue()
            transaction.set_rollback(rolls_back)
        return result

    committed, undone = enqueued(False), enqueued(True)
    assert testing.drain() == 1

    give.using(after=committed).enqueue(2)
    with pytest.raises(JobNotFound, match=f"job {undone.id}"):
        give.using(after=undone).enqueue(3)
    assert testing.drain() == 1


@either_way
@pytest.mark.django_db(transaction=True)
def test_thread_of_a_batch_block_cannot_enqueue_what_the_batch_would_not_wait_for(enqueue):
    call = djbus.job(give, 1)
    with pytest.raises(WrongState, match="outside its transaction"), djbus.batch():
        in_another_thread((context := copy_context()).run, enqueue, call)
    assert not Job.objects.exists()

    with djbus.batch() as later:
        in_another_thread(context.run, enqueue, call)
    assert (Job.objects.count(), later.counts().total) == (1, 0)
