"""What is stored of a step's error, and when the task counts as having gone on from it."""

import asyncio
import contextvars
from contextlib import suppress

import pytest
from django.views.decorators.debug import sensitive_variables

import djbus
from djbus import testing
from djbus.models import Step
from djbus.tasks.execution.suspension import Suspended, stretches
from tests.steps.tasks import did, enqueue, fail, scripted_async
from tests.support.jobs import returned

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


class Refused(Exception):
    def __init__(self, *args, **attributes):
        super().__init__(*args)
        vars(self).update(attributes)


def refuse(*args, **attributes):
    raise Refused(*args, **attributes)


@djbus.task
@sensitive_variables("password")
def sign_in(password):
    job = djbus.current_job()
    try:
        job.step("sign in", refuse, f"no {password}!", status=401, sent={"body": [password]})
    except Refused as error:
        job.sleep("rest", 60)
        return [error.status, list(error.sent)]


def test_stored_error_holds_no_secret_argument():
    result = sign_in.enqueue('hunter2"hunter2')
    testing.drain(scheduled=True)

    assert returned(result) == [401, ["body"]]
    assert "hunter2" not in str(list(Step.objects.values()))


@pytest.mark.parametrize("goes_on", [False, True])
def test_steps_beside_a_failed_one_do_not_make_its_error_final(goes_on):
    async def job(job):
        has_failed = asyncio.Event()

        async def flaky():
            try:
                return await job.astep("flaky", fail, "flaky", 1)
            finally:
                has_failed.set()

        async def beside():
            await job.astep("first", has_failed.wait)
            await job.astep("second", did, "second")

        outcome, _ = await asyncio.gather(flaky(), beside(), return_exceptions=True)
        if goes_on:
            await job.asleep("rest", 60)
        elif isinstance(outcome, Exception):
            raise outcome
        return str(outcome)

    result = enqueue(job, task=scripted_async)
    testing.drain(scheduled=True, raise_errors=False)
    assert returned(result) == ("flaky failed" if goes_on else "flaky")


def test_error_of_a_step_that_ran_beside_the_task_is_final_once_it_is_handled(ledger):
    async def job(job):
        flaky = asyncio.create_task(job.astep("flaky", fail, "flaky", 1))
        await job.astep("beside", did, "beside")
        await job.astep("wait", lambda: _until_done(flaky))
        try:
            return await flaky
        except ConnectionError:
            await job.asleep("rest", 60)
            return "undone"

    result = enqueue(job, task=scripted_async)
    testing.drain(scheduled=True)
    assert (returned(result), len(ledger.starts("flaky"))) == ("undone", 1)


async def _until_done(task):
    await asyncio.wait([task])


def test_group_of_errors_is_raised_again_as_a_group():
    def refuse_all():
        raise ExceptionGroup("all", [Refused("one", status=401)])

    def job(job):
        try:
            job.step("ask", refuse_all)
        except* Refused as group:
            statuses = [one.status for one in group.exceptions]
        job.sleep("rest", 60)
        return statuses

    result = enqueue(job)
    testing.drain(scheduled=True)
    assert returned(result) == [401]


def test_code_that_outlives_its_run_takes_no_step(ledger):
    left_behind = []

    def job(job):
        left_behind.append(contextvars.copy_context())
        job.step("flaky", fail, "flaky")

    enqueue(job)
    testing.drain(raise_errors=False)
    with suppress(Suspended):
        left_behind[0].run(lambda: djbus.current_job().step("late", did, "late"))

    assert (list(ledger.starts("late")), stretches) == ([], {})
