"""An `on_commit` hook that raises does not undo the step that committed before it."""

import pytest
from django.db import transaction

from djbus import testing
from djbus.models import Step
from tests.steps.tasks import enqueue, fail, note, notes
from tests.support.jobs import returned

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("ledger")]


def write(texts):
    note(texts[0])
    transaction.on_commit(lambda: fail(texts[0], times=1))


def test_step_and_page_are_done_once_and_the_attempt_fails():
    def job(job):
        job.atomic_step("step", write, ["a"])
        job.each("pages", ["b", "c"], write, size=1)
        return "done"

    result = enqueue(job)
    testing.drain(scheduled=True, raise_errors=False)

    assert returned(result) == "done"
    assert len(result.errors) == 3
    assert notes() == ["a", "b", "c"]
    assert not Step.objects.exclude(state="done").exists()
