"""Trouble in one place must not spread to another."""

import signal

import pytest

import djbus
from djbus.models import FinishedJob, Job
from tests.project import hazards
from tests.project.models import Note
from tests.project.tasks import hold, mark, noop
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import connect, query, sessions
from tests.support.jobs import LEASE, dead, returned
from tests.support.waiting import stays_true, wait_for


def test_locked_table_does_not_pile_up_connections(runbus):
    runbus("--processes", "2", DJBUS={"LEASE": 1})
    returned(noop.enqueue())

    with connect(autocommit=False) as migration:
        migration.execute("LOCK TABLE djbus_job")
        # Five of its own, and as many that are just closing.
        stays_true(lambda: len(sessions("djbus %")) <= 10, 5)

    assert returned(mark.enqueue("after")) == "after"


def test_failing_retention_does_not_stop_rescue(runbus, ledger):
    lost = runbus(WORKERS_ONLY, DJBUS={"LEASE": LEASE})
    hold.enqueue("job")
    wait_for(ledger.starts)
    lost.kill()

    with connect(autocommit=False) as migration:
        migration.execute("LOCK TABLE djbus_finishedjob")
        runbus("--only", "scheduler", DJBUS={"LEASE": LEASE})
        wait_for(lambda: Job.objects.get().claim > 1 or Job.objects.get().state == "ready")


def test_jobs_handed_back_twice_keep_their_order(runbus, ledger):
    djbus.enqueue_many(djbus.job(mark, n, 0.4 if n in (300, 310, 330) else 0) for n in range(900))

    runbus(WORKERS_ONLY, "--threads", "1", "--burst").wait()

    assert ledger.started() == list(range(900))


def test_search_path_never_leaks_into_the_next_job(runbus):
    before, after = hazards.search_path.enqueue(), {}
    for way in hazards.WAYS_TO_SET:
        hazards.set_search_path.enqueue(way)
        after[way] = hazards.search_path.enqueue()
    runbus(WORKERS_ONLY, "--threads", "1", "--burst")

    for way, job in after.items():
        assert returned(job) == returned(before), way


def test_fork_that_leaves_its_task_runs_no_other_job(runbus, ledger):
    djbus.enqueue_many(
        djbus.job(hazards.fork_and_exit) if n == 100 else djbus.job(mark, n) for n in range(200)
    )

    runbus(WORKERS_ONLY, "--threads", "1", "--burst").wait()

    assert len(ledger.starts()) == 199
    assert FinishedJob.objects.get(task=hazards.fork_and_exit.module_path).result == "7"


def test_job_that_kills_its_host_is_found_and_its_neighbour_goes_free(runbus, ledger):
    neighbour, killer = hold.enqueue("neighbour"), hazards.kill_host_beside.enqueue("neighbour")

    for crashes in (1, 2, 3):
        assert runbus(DJBUS={"LEASE": 1}).wait() == -signal.SIGKILL
        assert len(ledger.starts("neighbour")) == crashes
    ledger.release("neighbour")
    assert runbus(DJBUS={"LEASE": 1}).wait() == -signal.SIGKILL
    runbus(DJBUS={"LEASE": 1})

    assert "kills its host" in dead(killer).message
    assert returned(neighbour)


def test_atomic_job_whose_transaction_never_commits_is_no_success(runbus):
    result = hazards.write_atomically.using(max_attempts=1).enqueue()
    runbus(WORKERS_ONLY, DJBUS={"MIDDLEWARE": "tests.project.hazards.RollsBack"})

    assert "never committed" in dead(result).message
    assert not Note.objects.exists()


def test_retry_of_the_tasks_own_making_is_a_retry(runbus):
    result = hazards.raise_own_retry.using(max_attempts=2, backoff=0).enqueue()
    runbus(WORKERS_ONLY)

    assert (dead(result).attempts, dead(result).cause) == (2, "exhausted")


@pytest.mark.django_db(transaction=True)
def test_enqueue_joins_a_transaction_that_django_does_not_know_of():
    query("BEGIN")
    noop.enqueue()
    query("ROLLBACK")

    assert not Job.objects.exists()
