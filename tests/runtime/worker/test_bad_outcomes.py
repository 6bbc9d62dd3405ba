import pytest

from tests.project import misbehaving
from tests.project.misbehaving import ODD_ERRORS, UNSTORABLE
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import dead, ended, failures, returned


@pytest.fixture
def run_among_neighbours(runbus, ledger):
    def run(task, names):
        jobs, neighbours = {}, {}
        for name in names:
            jobs[name] = task.enqueue(name)
            neighbours[f"after {name}"] = mark.enqueue(f"after {name}")
        assert runbus(WORKERS_ONLY, "--burst").wait() == 0
        for name, neighbour in neighbours.items():
            assert returned(neighbour) == name
            assert (len(ledger.starts(name)), failures(neighbour)) == (1, [])
        assert len({start.pid for start in ledger.starts()}) == 1
        return jobs

    return run


def test_unstorable_result_ends_the_job_without_a_rerun(run_among_neighbours, ledger):
    task = misbehaving.return_unstorable.using(max_attempts=5, backoff=0)

    jobs = run_among_neighbours(task, UNSTORABLE)

    clues = {"nul": "NUL", "model": "Note", "huge": "MAX_PAYLOAD", "deep": "nest"}
    for name, job in jobs.items():
        assert dead(job).cause == "unstorable_result"
        assert clues.get(name, name).lower() in dead(job).message.lower()
        assert ended(job).status == "FAILED"
        assert len(ledger.starts(name)) == 1


def test_error_with_an_unstorable_message_is_recorded_readably(run_among_neighbours):
    jobs = run_among_neighbours(misbehaving.raise_unstorable.using(max_attempts=1), UNSTORABLE)

    for job in jobs.values():
        [failure] = failures(job)
        assert dead(job).error_class == failure.error_class == "builtins.ValueError"
        assert "raise_unstorable" in failure.traceback
        assert 0 < len(failure.message) < 100_000
        assert len(failure.traceback) < 200_000
    for name in ("nul", "surrogate"):
        assert dead(jobs[name]).message.startswith("before")
        assert dead(jobs[name]).message.endswith("after")


def test_any_exception_is_an_ordinary_failed_attempt(run_among_neighbours):
    task = misbehaving.raise_odd_error.using(max_attempts=2, backoff=0)

    for name, job in run_among_neighbours(task, ODD_ERRORS).items():
        assert dead(job).cause == "exhausted"
        assert [error.exception_class for error in ended(job).errors] == [ODD_ERRORS[name]] * 2


def test_any_exception_of_an_async_task_is_an_ordinary_failed_attempt(run_among_neighbours):
    task = misbehaving.raise_odd_error_async.using(max_attempts=1)

    for name, job in run_among_neighbours(task, ODD_ERRORS).items():
        [failure] = failures(job)
        assert dead(job).cause == "exhausted"
        assert name in failure.traceback
