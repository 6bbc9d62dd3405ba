import os
import signal
import socket
import threading

import psutil
import pytest
from django.db import transaction

import djbus
from djbus.models import FinishedJob, Job
from djbus.runtime.process import journal
from djbus.store.outcomes import Failure, Setback, Success
from tests.project import finishing, signal_log
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.databases import query
from tests.support.jobs import all_ended, dead, failures, returned, row
from tests.support.waiting import wait_for


@pytest.fixture
def files():
    files = journal.allocate()
    yield files
    for file in files:
        os.close(file)


def test_journal_keeps_every_unstored_outcome_in_bounded_memory(files):
    written = journal.Journal(files)
    kept = [
        Success(1, 1, 5, 9, '"é"' * journal.SPARE_BYTES),
        Setback(2, 3, "failed", 1.5, 5, 9, Failure("builtins.OSError", "no", "trace")),
    ]
    for outcome in kept:
        written.record(outcome)

    def work(first):
        for job in range(first, first + 5000):
            written.record(outcome := Success(job, 1, 0, 1, "x" * 2000))
            if job % 100:
                written.forget([outcome[:2]])
            else:
                kept.append(outcome)

    threads = [threading.Thread(target=work, args=(n * 10_000,)) for n in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    found = journal.recover(files)
    assert [found.get(outcome[:2]) for outcome in kept] == kept
    assert sum(os.fstat(file).st_size for file in files) < 12 * journal.SPARE_BYTES


def test_entry_that_a_crash_cut_short_is_not_recovered(files):
    written = journal.Journal(files)
    written.record(whole := Success(1, 1, 0, 1, '"whole"'))
    written.record(Success(2, 1, 0, 1, '"half written"'))
    os.pwrite(files[0], b"\0\0\0", os.pread(files[0], 1000, 0).index(b"written"))

    assert journal.recover(files) == {(1, 1): whole}


@pytest.mark.parametrize("pool", ["--threads=8", "--coroutines=8"])
def test_outcomes_outlive_a_worker_that_is_killed_during_an_outage(runbus, ledger, proxy, pool):
    task = finishing.end_async if "coroutines" in pool else finishing.end
    jobs = {how: task.using(backoff=3600).enqueue(how) for how in finishing.ENDINGS}
    jobs["once"] = finishing.end.using(on_interrupt="dead").enqueue("once")
    running = hold.enqueue("running")
    host = runbus(
        WORKERS_ONLY,
        pool,
        DATABASES={"default": proxy.database},
        startup=signal_log.STARTUP,
    )
    wait_for(lambda: len(ledger.starts()) == len(jobs) + 1)
    worker = psutil.Process(ledger.starts()[0].pid)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy.redirect(deaf.getsockname()[1])
        for link in proxy.links():
            link.close()
        ledger.release("all")
        wait_for(lambda: len(ledger.ends()) == len(jobs))
        wait_for(lambda: "1/8 hold" in " ".join(worker.cmdline()))
        worker.send_signal(signal.SIGKILL)
        wait_for(lambda: "was killed by SIGKILL" in host.log)
    ledger.release("running")
    proxy.redirect(int(query("SHOW port")[0][0]))

    assert returned(running) != worker.pid
    assert returned(jobs["large"]) == finishing.LARGE
    assert (returned(jobs["plain"]), returned(jobs["once"])) == ("plain", "once")
    assert dead(jobs["abort"]).cause == "aborted"
    assert (row(jobs["fail"]).state, row(jobs["fail"]).attempts) == ("retrying", 1)
    assert (row(jobs["snooze"]).state, row(jobs["snooze"]).attempts) == ("scheduled", 0)
    assert sorted(one.error_class for one in failures()) == [
        "builtins.ConnectionError",
        "djbus.exceptions.Abort",
        "djbus.exceptions.WorkerLost",
    ]
    assert sorted(ledger.started()) == sorted([*jobs, "running", "running"])
    assert wait_for(lambda: signal_log.signals_about(ledger, jobs["fail"])) == ["job_retrying"]
    tallies = query("SELECT outcome, sum(jobs) FROM djbus_tally GROUP BY 1")
    assert dict(tallies) == {"succeeded": 4, "dead": 1, "failed": 2}


def test_only_running_jobs_run_again_when_a_worker_of_quick_jobs_is_killed(runbus, ledger):
    djbus.enqueue_many(djbus.job(mark, str(number)) for number in range(4000))
    runbus(WORKERS_ONLY)
    wait_for(lambda: FinishedJob.objects.count() > 500)
    os.kill(ledger.starts()[0].pid, signal.SIGKILL)

    all_ended()
    assert len({start.pid for start in ledger.starts()}) == 2
    assert len(ledger.starts()) - 4000 <= len(failures()) <= 4
    assert query("SELECT sum(jobs) FROM djbus_tally WHERE outcome = 'succeeded'") == [(4000,)]


@pytest.mark.parametrize("pool", ["--threads=8", "--coroutines=8"])
def test_worker_stores_its_outcomes_when_its_supervisor_is_killed(runbus, ledger, pool):
    task = finishing.end_async if "coroutines" in pool else finishing.end
    jobs = {how: task.using(backoff=3600).enqueue(how) for how in finishing.ENDINGS}
    running = hold.enqueue("running")
    host = runbus(WORKERS_ONLY, pool, DJBUS={"LEASE": 120})
    wait_for(lambda: len(ledger.starts()) == len(jobs) + 1)
    worker = psutil.Process(ledger.starts()[0].pid)

    with transaction.atomic():
        # The worker skips locked rows, so it keeps these outcomes until the supervisor has gone.
        list(Job.objects.select_for_update())
        ledger.release("all")
        wait_for(lambda: len(ledger.ends()) == len(jobs))
        wait_for(lambda: "1/8 hold" in " ".join(worker.cmdline()))
        host.signal(signal.SIGKILL)
        wait_for(lambda: "The supervisor is gone" in host.log)
    wait_for(lambda: has_ended(worker.pid))

    assert (returned(jobs["plain"]), returned(jobs["large"])) == ("plain", finishing.LARGE)
    assert dead(jobs["abort"]).cause == "aborted"
    states = [row(job).state for job in (jobs["fail"], jobs["snooze"], running)]
    assert states == ["retrying", "scheduled", "running"]
