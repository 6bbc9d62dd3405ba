from contextlib import contextmanager
from contextvars import ContextVar

import pytest

import djbus
from djbus import testing
from djbus.models import Job
from tests.project.models import Note
from tests.tasks import framework
from tests.tasks.samples import echo, fail, note, notes, plain_echo, run

pytestmark = pytest.mark.django_db
tenant = ContextVar("tenant", default=None)


@contextmanager
def acting_for(name):
    token = tenant.set(name)
    try:
        yield
    finally:
        tenant.reset(token)


class Tenancy:
    def on_enqueue(self, job):
        job.labels["tenant"] = tenant.get()

    def around_run(self, job):
        return acting_for(job.labels.get("tenant"))


class Outer:
    def around_run(self, job):
        name = type(self).__name__
        Note.objects.create(text=f"{name} before {job.attempt}")
        try:
            yield
        except ConnectionError:
            Note.objects.create(text=f"{name} saw the error")
            raise
        Note.objects.create(text=f"{name} after")


class Inner(Outer):
    pass


class Gate:
    def on_enqueue(self, job):
        if job.task.name == "echo" and list(job.args) == ["forbidden"]:
            raise PermissionError

    def around_run(self, job):
        raise djbus.Snooze(60)


@djbus.task
def parent():
    Note.objects.create(text=f"parent {tenant.get()}")
    plain_child.enqueue()
    djbus.enqueue_many([djbus.job(async_child)])


@framework.task
def plain_child():
    Note.objects.create(text=f"plain {tenant.get()}")


@djbus.task
async def async_child():
    await note.aenqueue(f"async {tenant.get()}")


@pytest.fixture
def install(settings):
    def install(*classes):
        settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.{each.__name__}" for each in classes]}

    return install


def test_tenant_follows_a_job_and_the_jobs_it_enqueues_and_no_other(install):
    install(Tenancy)
    with acting_for("acme"):
        parent.enqueue()
    parent.enqueue()
    testing.drain()

    kinds = ("parent", "plain", "async")
    assert notes() == [f"{kind} {name}" for kind in kinds for name in ("acme", None)]
    assert tenant.get() is None


def test_each_job_of_a_bulk_enqueue_is_labelled_as_it_is_made(install):
    def jobs():
        for name in ("a", 7):
            with acting_for(name):
                yield djbus.job(echo.using(labels={"own": "x"}))

    install(Tenancy)
    djbus.enqueue_many(jobs())

    assert [job.labels for job in Job.objects.order_by("id")] == [
        {"own": "x", "tenant": "a"},
        {"own": "x", "tenant": "7"},
    ]


@pytest.mark.parametrize("value", [Note(pk=1), "a\0b", "x" * 201, 10**5000], ids=type)
def test_label_that_cannot_be_stored_refuses_the_job(install, value):
    install(Tenancy)

    with acting_for(value), pytest.raises(djbus.BusError, match="label 'tenant'"):
        echo.enqueue()
    assert not Job.objects.exists()


@pytest.mark.parametrize("atomic", [False, True])
def test_first_middleware_is_outermost_around_every_attempt(install, atomic):
    install(Outer, Inner)
    run(fail.using(atomic=atomic).enqueue(times=1), scheduled=True)

    assert notes() == [
        *["Outer before 1", "Inner before 1", "Inner saw the error", "Outer saw the error"],
        *["Outer before 2", "Inner before 2", "Inner after", "Outer after"],
    ]


def test_middleware_can_refuse_a_job_or_put_it_off(install):
    install(Gate)
    with pytest.raises(PermissionError):
        echo.enqueue("forbidden")

    result = run(note.enqueue("ran"))
    assert (result.status, result.attempts, notes(), Job.objects.count()) == ("READY", 0, [], 1)


class Recorder:
    tasks = []

    def on_enqueue(self, job):
        self.tasks.append(job.task)


def test_middleware_and_result_are_given_djangos_task_as_it_was_enqueued(settings, monkeypatch):
    monkeypatch.setattr(Recorder, "tasks", [])
    settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.Recorder"]}
    task = plain_echo.using(priority=3)

    assert task.enqueue(1).task is task
    djbus.enqueue_many([djbus.job(task, 2)])
    assert Recorder.tasks == [task, task]
