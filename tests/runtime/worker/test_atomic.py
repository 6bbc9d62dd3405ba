import os
import random
import signal
import time

import djbus
from djbus.models import FinishedJob
from tests.project.models import Note
from tests.project.tasks import mark, write_note_atomically
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import connect, query, sessions
from tests.support.jobs import LEASE, all_ended, failures, returned, row
from tests.support.waiting import stays_true, wait_for


def test_writes_of_a_killed_attempt_are_rolled_back(runbus, ledger):
    runbus(WORKERS_ONLY)
    job = write_note_atomically.enqueue("once", held=True)
    [first] = wait_for(lambda: ledger.entries("wrote"))

    os.kill(first.pid, signal.SIGKILL)
    ledger.release("once")

    assert returned(job) != first.pid
    assert Note.objects.count() == 1


def test_writes_and_completion_share_a_transaction(runbus):
    runbus(WORKERS_ONLY)

    returned(write_note_atomically.enqueue("once"))

    assert query("SELECT xmin FROM project_note") == query("SELECT xmin FROM djbus_finishedjob")


def test_writes_happen_exactly_once_however_workers_are_killed(runbus, ledger):
    chance, enqueued = random.Random(0), 0
    # Each kill takes another worker, so none of them has to wait for a restart.
    host = runbus(WORKERS_ONLY, "--processes", 3).registered(workers=3)
    wait_for(lambda: len(sessions("djbus worker")) == 3)
    for worker in host.workers():
        names = [str(n) for n in range(enqueued, enqueued + 200)]
        enqueued += len(names)
        size = ledger.size()
        djbus.enqueue_many(djbus.job(write_note_atomically, name) for name in names)
        wait_for(lambda size=size: ledger.size() > size)
        time.sleep(chance.uniform(0.02, 0.08))
        os.kill(worker.pid, signal.SIGKILL)
        all_ended()

    assert sorted(map(int, Note.objects.values_list("text", flat=True))) == list(range(enqueued))
    assert FinishedJob.objects.count() == enqueued


def test_fenced_completion_rolls_the_writes_back(runbus, ledger):
    frozen = runbus(WORKERS_ONLY, "--threads", 1, "--queues", "default,own", DJBUS={"LEASE": LEASE})
    job = write_note_atomically.enqueue("once", held=True)
    [first] = wait_for(lambda: ledger.entries("wrote"))
    runbus("--queues", "default", DJBUS={"LEASE": LEASE})

    frozen.signal(signal.SIGSTOP, group=True)
    [second] = wait_for(lambda: ledger.entries("wrote")[1:])
    ledger.release(f"once-{first.pid}")
    frozen.signal(signal.SIGCONT, group=True)
    returned(mark.using(queue_name="own").enqueue("after the late finish"))

    assert (row(job).state, Note.objects.count()) == ("running", 0)
    ledger.release(f"once-{second.pid}")
    assert returned(job) == second.pid
    assert Note.objects.count() == 1
    assert [failure.spent for failure in failures()] == [False]


def test_task_may_idle_in_its_transaction_for_longer_than_a_lease(runbus, ledger):
    runbus(DJBUS={"LEASE": LEASE})
    job = write_note_atomically.using(max_attempts=1).enqueue("slow", held=True)
    wait_for(lambda: ledger.entries("wrote"))

    stays_true(lambda: row(job).state == "running", 1.5 * LEASE)
    ledger.release("slow")

    returned(job)
    assert Note.objects.count() == 1


def test_row_lock_is_not_mistaken_for_a_fence(runbus, ledger):
    runbus(WORKERS_ONLY)
    job = write_note_atomically.using(max_attempts=1).enqueue("once", held=True)
    wait_for(lambda: ledger.entries("wrote"))

    with connect(autocommit=False) as session:
        session.execute("SELECT FROM djbus_job WHERE id = %s FOR UPDATE", [job.id])
        ledger.release("once")
        wait_for(ledger.ends)
        returned(mark.enqueue("neighbour"))

    returned(job)
    assert Note.objects.count() == len(ledger.starts("once")) == 1
