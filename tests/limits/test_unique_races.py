"""`Unique` between transactions that overlap."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import OperationalError, connection, transaction

import djbus
from djbus import Concurrency, Unique, testing
from djbus.exceptions import DuplicateJob
from djbus.models import Job
from djbus.operations import bulk
from djbus.testing.runner import Runner
from tests.project.tasks import fail, hold, mark, noop
from tests.support.databases import connect, query
from tests.support.jobs import LEASE, returned
from tests.support.waiting import PATIENCE, wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def unique(task=mark, key="key", **options):
    return task.using(unique=Unique(key, **options))


@pytest.fixture
def elsewhere():
    """Calls a function on another thread, and so on another connection. Gives its future."""

    def call(function):
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        yield lambda function: pool.submit(call, function)


def until_blocked(sessions=1):
    waiters = """
        SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock'
    """
    with connect() as session:
        wait_for(lambda: session.execute(waiters).fetchone()[0] == sessions)


def run_what_can_be_claimed():
    """`drain` would keep coming back to a job that is locked."""
    runner = Runner(raise_errors=True)
    while (due := runner.next_due()) and runner.run(due):
        continue


@contextmanager
def repeatable_read():
    with transaction.atomic():
        query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        query("SELECT 1")
        yield


@pytest.mark.parametrize("on_conflict", ["keep", "replace", "raise"])
@pytest.mark.parametrize("commits", [True, False])
def test_enqueue_waits_for_an_uncommitted_holder_and_one_job_results(
    elsewhere, on_conflict, commits
):
    task = unique(on_conflict=on_conflict)

    @transaction.atomic
    def second():
        try:
            result = task.enqueue("second")
            outcome = result.id, result.duplicate
        except DuplicateJob as error:
            outcome = error.job_id, True
        noop.enqueue()
        return outcome

    with transaction.atomic():
        task.enqueue("first")
        call = elsewhere(second)
        until_blocked()
        transaction.set_rollback(not commits)

    outcome = call.result(PATIENCE)
    [job] = testing.enqueued(mark)
    assert outcome == (job.id, commits)
    assert job.args == ["first" if commits and on_conflict != "replace" else "second"]
    assert len(testing.enqueued(noop)) == 1


@pytest.mark.parametrize("on_conflict", ["keep", "replace"])
@pytest.mark.parametrize("limit", [False, Concurrency(1)])
def test_job_does_not_start_before_the_transaction_of_a_duplicate_commits(
    elsewhere, ledger, on_conflict, limit
):
    task = unique(until="started", on_conflict=on_conflict).using(concurrency=limit)
    task.enqueue("duplicate")
    mark.enqueue("other")

    with transaction.atomic():
        assert task.enqueue("duplicate").duplicate
        elsewhere(run_what_can_be_claimed).result(PATIENCE)
        assert ledger.started() == ["other"]

    testing.drain()
    assert ledger.started() == ["other", "duplicate"]


@pytest.mark.parametrize("on_conflict", ["keep", "replace"])
def test_call_that_meets_a_claim_in_progress_makes_a_job_of_its_own(elsewhere, ledger, on_conflict):
    task = unique(until="started", on_conflict=on_conflict)
    task.enqueue("first")

    with transaction.atomic():
        testing.drain()
        call = elsewhere(lambda: task.enqueue("second"))
        until_blocked()

    assert not call.result(PATIENCE).duplicate
    assert [job.args for job in testing.enqueued()] == [["second"]]


@pytest.mark.parametrize("on_conflict", ["keep", "replace"])
def test_bulk_calls_with_keys_in_opposite_order_do_not_deadlock(elsewhere, on_conflict):
    task = unique(key="{name}", on_conflict=on_conflict)

    def enqueue(names):
        return elsewhere(lambda: djbus.enqueue_many(djbus.job(task, name) for name in names))

    # Taken in the order given, each call would get as far as the middle key.
    with transaction.atomic():
        task.enqueue("b")
        calls = [enqueue("abc"), enqueue("cba")]
        until_blocked(2)

    forwards, backwards = (call.result(PATIENCE) for call in calls)
    assert (forwards, Job.objects.count()) == (backwards[::-1], 3)


@pytest.mark.parametrize("action", ["redrive", "enqueue_again"])
def test_bulk_action_does_not_deadlock_with_a_bulk_enqueue(elsewhere, ledger, action):
    task = unique(fail if action == "redrive" else mark, "{name}").using(max_attempts=1)
    ended = [int(task.enqueue(name).id) for name in "cba"]
    testing.drain(raise_errors=False)

    with transaction.atomic():
        task.enqueue("b")
        calls = [
            elsewhere(lambda: bulk.apply(action, [ended], "ann")),
            elsewhere(lambda: djbus.enqueue_many(djbus.job(task, name) for name in "abc")),
        ]
        until_blocked(2)

    for call in calls:
        call.result(PATIENCE)
    assert sorted(job.args for job in testing.enqueued()) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("until", ["finished", "started"])
def test_repeatable_read_must_be_tried_again_if_it_cannot_see_the_holder(elsewhere, until):
    task = unique(until=until)

    with repeatable_read():
        holder = elsewhere(lambda: task.enqueue("first")).result(PATIENCE)
        with pytest.raises(OperationalError, match="serialize"), transaction.atomic():
            task.enqueue("second")
    with repeatable_read():
        assert task.enqueue("second").id == holder.id

    assert Job.objects.count() == 1


def test_workers_take_a_deduplicated_job_promptly_and_rescue_one_beside_its_duplicate(
    runbus, ledger, elsewhere
):
    runbus(DJBUS={"LEASE": LEASE, "POLL": 600}).registered()
    task = unique(until="started")

    with transaction.atomic():
        deduplicated = elsewhere(lambda: task.using(delay=0.3).enqueue("deduplicated")).result(
            PATIENCE
        )
        assert task.enqueue("deduplicated").duplicate
        elsewhere(lambda: returned(mark.using(delay=0.4).enqueue("later"))).result(PATIENCE)
        assert ledger.started() == ["later"]
    returned(deduplicated)

    held = unique(hold, until="started")
    results = [held.enqueue("cut off"), hold.enqueue("neighbour")]
    wait_for(lambda: ledger.starts("cut off") and ledger.starts("neighbour"))
    duplicate = held.using(delay=3600).enqueue("duplicate")
    os.kill(ledger.starts("cut off")[0].pid, signal.SIGKILL)
    for name in ("cut off", "neighbour", "duplicate"):
        ledger.release(name)

    assert all(map(returned, results))
    assert (duplicate.duplicate, held.enqueue("again").id) == (False, duplicate.id)
    djbus.run_now(duplicate)
    assert returned(duplicate)
