import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, transaction

import djbus
from djbus.models import Job
from tests.project.tasks import hold, mark, noop
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import failures, returned
from tests.support.waiting import wait_for


def enqueue_shuffled(queues):
    """Returns the jobs as `[priority, age, queue]`, which is also each one's name."""
    chance = random.Random(0)
    jobs = [[chance.choice([-100, -1, 0, 1, 100]), n, chance.choice(queues)] for n in range(300)]
    with transaction.atomic():
        for job in jobs:
            mark.using(priority=job[0], queue_name=job[2]).enqueue(job)
    return sorted(jobs, key=lambda job: -job[0])


def test_higher_priority_runs_first_and_then_the_oldest(runbus, ledger):
    expected = enqueue_shuffled(["default"])

    assert runbus(WORKERS_ONLY, "--burst", "--threads", 1).wait() == 0

    assert ledger.started() == expected


@pytest.mark.parametrize("queues", ["*", "a,b,c"])
def test_priority_holds_across_queues_and_age_within_each(runbus, ledger, queues):
    expected = enqueue_shuffled("abc")

    assert runbus(WORKERS_ONLY, "--burst", "--threads", 1, "--queues", queues).wait() == 0

    started = ledger.started()
    assert [job[0] for job in started] == [job[0] for job in expected]
    for queue in "abc":
        assert [job for job in started if job[2] == queue] == [
            job for job in expected if job[2] == queue
        ]


@pytest.mark.parametrize("queue", ["default", "another"])
def test_urgent_job_overtakes_a_backlog_that_is_being_worked_on(runbus, ledger, queue):
    djbus.enqueue_many(djbus.job(mark, n, 0.02) for n in range(5000))
    runbus(WORKERS_ONLY, "--threads", 1)
    wait_for(lambda: len(ledger.starts()) > 10)

    urgent = mark.using(priority=1, queue_name=queue).enqueue("urgent")
    started_before = len(ledger.starts())

    returned(urgent)
    # 25 of these jobs are half a second of work.
    assert ledger.started().index("urgent") - started_before <= 25


@pytest.mark.parametrize("listen", [True, False], ids=["notified", "polling"])
@pytest.mark.parametrize("backlog", [0, 5000], ids=["idle", "busy"])
def test_job_that_commits_after_younger_ones_have_run_is_not_passed_over(
    runbus, ledger, backlog, listen
):
    runbus(WORKERS_ONLY, "--threads", 1, DJBUS={"LISTEN": listen})

    with transaction.atomic():
        late = mark.enqueue("late")
        with ThreadPoolExecutor(1) as other_session:
            other_session.submit(enqueue_younger_jobs, backlog).result()
        wait_for(lambda: len(ledger.starts()) >= 20)
        assert "late" not in ledger.started()

    assert returned(late) == "late"


def enqueue_younger_jobs(backlog):
    with closing(connection):
        djbus.enqueue_many(djbus.job(mark, n, 0.02) for n in range(20 + backlog))


def test_job_of_a_rolled_back_transaction_never_runs(runbus, ledger):
    runbus(WORKERS_ONLY, "--threads", 1).registered()

    with transaction.atomic():
        mark.enqueue("rolled back")
        transaction.set_rollback(True)
    returned(mark.enqueue("committed"))

    assert ledger.started() == ["committed"]


def test_reserved_jobs_do_not_wait_behind_slow_ones(runbus, ledger):
    # The quick jobs in front raise the read-ahead, so the slow ones come in a large batch.
    jobs = [djbus.job(noop)] * 5000
    jobs += [djbus.job(hold, "slow")] * 4
    jobs += [djbus.job(noop)] * 5000
    djbus.enqueue_many(jobs)

    runbus(WORKERS_ONLY, "--processes", 2, "--threads", 4)

    wait_for(lambda: Job.objects.count() == 4 and len(ledger.starts()) == 4)
    assert ledger.ends() == []
    assert failures() == []


def test_worker_whose_threads_are_all_taken_hands_back_what_it_reserved(runbus, ledger):
    quick = [djbus.job(noop)] * 3000
    djbus.enqueue_many([*quick, djbus.job(hold, "slow"), *quick])

    runbus(WORKERS_ONLY, "--threads", 1)

    wait_for(ledger.starts)
    waiting = Job.objects.filter(state="ready", attempts=0)
    wait_for(lambda: waiting.filter(claim__gt=0).exists() and waiting.count() == 3000)
    assert failures() == []
