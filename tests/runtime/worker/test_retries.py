from itertools import pairwise

import djbus
from tests.project.tasks import fail, mark
from tests.support.jobs import dead, ended, failures, returned


def test_failing_job_backs_off_until_it_is_dead_with_its_history(runbus, ledger):
    backoff = {"base": 0.3, "cap": 60, "jitter": 0}
    host = runbus(DJBUS={"BACKOFF": backoff, "REVISION": "r7"}).registered()

    job = fail.using(max_attempts=4).enqueue("doomed")

    dead_job = dead(job)
    assert (dead_job.cause, dead_job.attempts, dead_job.message) == (
        "exhausted",
        4,
        "doomed failed",
    )
    gaps = [later.at - earlier.at for earlier, later in pairwise(ledger.starts())]
    assert all(gap >= least for gap, least in zip(gaps, [0.3, 0.6, 1.2], strict=True))
    assert [failure.attempt for failure in failures(job)] == [1, 2, 3, 4]
    for failure in failures(job):
        assert (failure.error_class, failure.spent) == ("builtins.ConnectionError", True)
        assert (failure.process, failure.revision) == (host.workers()[0].id, "r7")
        assert "raise ConnectionError" in failure.traceback
    assert (ended(job).status, job.attempts) == ("FAILED", 4)


def test_delays_retries_and_redrives_do_not_wait_for_the_next_poll(runbus, ledger):
    runbus(DJBUS={"POLL": 600, "LEASE": 600}).registered()

    assert returned(mark.using(delay=0.3).enqueue("delayed")) == "delayed"
    job = fail.using(max_attempts=2, backoff=0.3).enqueue("flaky", 3)
    assert dead(job).attempts == 2
    djbus.redrive(job)

    assert returned(job) == "flaky"
    assert len(failures(job)) == 3
