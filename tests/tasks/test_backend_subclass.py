import pytest
from asgiref.sync import async_to_sync
from django.core.management import call_command

import djbus
from djbus import compat
from djbus.models import Job
from tests.tasks.samples import echo

pytestmark = pytest.mark.django_db


class Plain(djbus.Backend):
    pass


class Doubling(djbus.Backend):
    def enqueue(self, task, args, kwargs):
        return super().enqueue(task, [args[0] * 2], kwargs)

    async def aenqueue(self, task, args, kwargs):
        return await super().aenqueue(task, [args[0] + 1], kwargs)


@pytest.fixture(autouse=True)
def backends(settings):
    settings.TASKS = {
        "default": {"BACKEND": f"{__name__}.Plain"},
        "doubling": {"BACKEND": f"{__name__}.Doubling"},
    }


def test_enqueue_many_goes_through_an_overridden_enqueue_and_is_still_all_or_none():
    doubled = echo.using(backend="doubling")

    with pytest.raises(TypeError):
        djbus.enqueue_many([djbus.job(doubled, 1), djbus.job(doubled, None)])
    assert not Job.objects.exists()

    ids = djbus.enqueue_many(djbus.job(task, 5) for task in (echo, doubled, echo))
    assert [echo.get_result(one).args for one in ids] == [[5], [10], [5]]


def test_aenqueue_goes_through_an_overridden_aenqueue():
    assert async_to_sync(echo.using(backend="doubling").aenqueue)(1).args == [4]


@pytest.mark.parametrize("name", ["task_enqueued", "task_started", "task_finished"])
def test_signals_name_the_class_of_the_jobs_backend(name):
    signal, senders = getattr(compat.task_signals, name), []

    def receive(sender, **kwargs):
        senders.append(sender)

    for backend in (Plain, Doubling):
        signal.connect(receive, sender=backend)
    echo.enqueue(1)
    djbus.enqueue_many([djbus.job(echo, 1), djbus.job(echo.using(backend="doubling"), 1)])
    call_command("runbus", "--burst")

    assert senders == [Plain, Plain, Doubling]
