"""`raise Retry()` is recorded under the error that caused it."""

import pytest

import djbus
from djbus import testing
from djbus.models import DeadJob
from tests.tasks.samples import run

pytestmark = pytest.mark.django_db


@djbus.task(max_attempts=1, discard_on=TimeoutError)
def call(how, token="hunter2"):
    try:
        raise TimeoutError(f"slow for {token}")
    except TimeoutError as error:
        if how == "from":
            raise djbus.Retry(1) from error
        if how == "hidden":
            raise djbus.Retry(1) from None
        if how == "inside":
            raise djbus.Retry(1)  # noqa: B904
    raise djbus.Retry(1)


@pytest.mark.parametrize("how", ["from", "inside"])
def test_retry_is_recorded_under_its_cause(how):
    result = run(call.enqueue(how, "hunter2"))

    dead = DeadJob.objects.get()
    assert result.errors[0].exception_class is TimeoutError
    assert (dead.error_class, dead.message[:9]) == ("builtins.TimeoutError", "slow for ")
    assert "hunter2" not in dead.message + result.errors[0].traceback


def test_retry_from_none_stands_for_itself():
    assert run(call.enqueue("hidden")).errors[0].exception_class is djbus.Retry


def test_error_that_the_enqueuer_is_handling_is_no_cause():
    try:
        raise KeyError
    except KeyError:
        with testing.inline(raise_errors=False):
            result = call.enqueue("after")

    assert result.errors[0].exception_class is djbus.Retry
