from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction

import djbus
from djbus import testing
from tests.tasks.samples import echo, fail

pytestmark = pytest.mark.django_db(transaction=True)


def drain_elsewhere():
    try:
        testing.drain(scheduled=True, raise_errors=False)
    finally:
        connection.close()


def test_wait_follows_a_job_through_its_retries():
    result = fail.enqueue(times=2)

    def drain_after_the_first_look(execute, *query):
        execute(*query)
        pool.submit(drain_elsewhere).result()

    with ThreadPoolExecutor(1) as pool, connection.execute_wrapper(drain_after_the_first_look):
        assert djbus.wait(result).return_value == 3


def test_wait_takes_a_result_or_its_id_and_returns_a_failure_too():
    result = fail.using(max_attempts=1).enqueue()
    testing.drain(raise_errors=False)

    for job in (result, result.id, int(result.id)):
        assert djbus.wait(job, timeout=0) == fail.get_result(result.id)
    assert djbus.wait(result).status == "FAILED"


@pytest.mark.parametrize("timeout", [0, timedelta(milliseconds=20)])
def test_timeout_leaves_the_job_waiting(timeout):
    result = echo.enqueue()

    with pytest.raises(TimeoutError, match=f"Job {result.id} is still ready") as caught:
        djbus.wait(result, timeout=timeout)
    assert isinstance(caught.value, djbus.BusError)
    assert testing.drain() == 1


def test_wait_refuses_inside_a_transaction():
    result = echo.enqueue()

    with transaction.atomic(), pytest.raises(djbus.BusError, match="inside a transaction"):
        djbus.wait(result)
    transaction.set_autocommit(False)
    try:
        with pytest.raises(djbus.BusError, match="inside a transaction"):
            djbus.wait(result)
    finally:
        transaction.set_autocommit(True)


def test_wait_does_not_wait_for_what_is_not_there():
    unkept = echo.using(keep=0).enqueue()
    testing.drain()

    with pytest.raises(LookupError, match="not kept"):
        djbus.wait(unkept)
    with pytest.raises(LookupError, match="not the id"):
        djbus.wait("abc")
    with pytest.raises(ValueError, match="timeout"):
        djbus.wait(unkept, timeout=-1)
