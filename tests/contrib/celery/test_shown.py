"""What a team reads about a Celery task's job."""

import traceback

import pytest

from djbus import testing
from djbus.models import DeadJob, FailedEvent
from djbus.tasks.execution.progress import progress
from tests.contrib.celery import run_tasks as tasks

pytestmark = pytest.mark.django_db
shown = []


@tasks.task(bind=True)
def report_states(self):
    for state, meta in ("PROGRESS", {"current": 3, "total": 4}), ("PROGRESS", None):
        self.update_state(state=state, meta=meta)
        shown.extend(progress.by_job.values())


@pytest.mark.parametrize("task", [tasks.fail, tasks.automatic])
def test_a_traceback_starts_at_the_tasks_own_code(task, caplog):
    task.delay("odd")
    testing.drain(raise_errors=False)

    stored = FailedEvent.objects.latest("claim").traceback
    assert stored.splitlines()[1].endswith(f"in {task.name}")
    [death] = [one for one in caplog.records if one.levelname == "ERROR"]
    assert traceback.extract_tb(death.exc_info[2])[0].name == task.name


def test_a_built_in_error_is_named_as_python_names_it(admin_client):
    tasks.fail.delay("odd")
    testing.drain(raise_errors=False)

    page = admin_client.get(f"/bus/jobs/{DeadJob.objects.get().id}/")
    assert "<code>ValueError</code>: odd" in page.text


def test_the_state_progress_is_named_only_without_a_count():
    report_states.delay()
    testing.drain()

    assert shown == [(3, 4, ""), (0, None, "PROGRESS")]
