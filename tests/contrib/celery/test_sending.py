import pytest

from djbus import testing
from djbus.models import Job
from tests.contrib.celery import run_tasks as tasks

pytestmark = pytest.mark.django_db


def test_a_message_is_a_job_under_the_tasks_name_with_its_arguments():
    tasks.calls.clear()
    sent = tasks.add.apply_async((1,), {"y": 2}, link=tasks.add.s(10), countdown=0)

    job = Job.objects.get()
    assert (job.task, job.queue, job.payload) == ("add", "celery", '[[1],{"y":2}]')
    assert job.labels == {"celery_id": sent.id}
    testing.drain()
    assert tasks.calls == [(1, 2), (3, 10)]
