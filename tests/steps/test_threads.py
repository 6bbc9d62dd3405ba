"""Steps that the threads of one task take side by side."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from djbus import testing
from djbus.models import Job
from tests.steps.tasks import enqueue, fail, note, notes
from tests.support.jobs import returned


@pytest.mark.django_db(transaction=True)
def test_atomic_steps_that_give_a_job_its_attempts_back_do_not_deadlock():
    together = threading.Barrier(4, timeout=10)

    def write(name):
        note(name)
        together.wait()

    def take(job, name):
        try:
            job.atomic_step(name, write, name)
        finally:
            connection.close()

    def job(job):
        with ThreadPoolExecutor(4) as pool:
            for turn in range(10):
                Job.objects.update(attempts=1)
                list(pool.map(take, [job] * 4, [f"{turn} {one}" for one in range(4)]))

    result = enqueue(job)
    testing.drain()
    assert (returned(result), len(notes())) == (None, 40)


@pytest.mark.django_db(transaction=True)
def test_step_that_fails_in_a_pool_is_retried_although_the_pool_went_on(ledger):
    def take(job, name):
        try:
            return job.step(name, fail, name, int(name == "flaky"))
        finally:
            connection.close()

    def job(job):
        with ThreadPoolExecutor(1) as pool:
            futures = [pool.submit(take, job, name) for name in ("flaky", "steady")]
        return [future.result() for future in futures]

    result = enqueue(job)
    testing.drain(scheduled=True, raise_errors=False)
    assert returned(result) == ["flaky", "steady"]
