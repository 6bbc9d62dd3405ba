from datetime import timedelta

import pytest

import djbus
from djbus import signals, testing
from djbus.exceptions import InvalidOption
from djbus.models import Activity, Job
from tests.tasks.samples import echo, plain_echo

pytestmark = pytest.mark.django_db


@djbus.task(aliases="shop.old.export")
def export(): ...


@pytest.mark.parametrize(
    ("task", "named"), [(export, export), (export, export.module_path), (plain_echo, plain_echo)]
)
def test_jobs_of_a_paused_task_wait_while_their_queue_goes_on(task, named):
    before = task.enqueue()
    djbus.pause(task=named, reason="Disk is full", by="ann")
    after = task.using(queue_name="mail").enqueue()
    echo.enqueue()

    assert testing.drain() == 1
    for reason in map(djbus.why, (before, after)):
        assert (reason.code, reason.facts["reason"]) == ("task_paused", "Disk is full")

    djbus.resume(task=named)
    assert testing.drain() == 2


def test_pause_ends_at_its_time():
    djbus.pause(task=export, until=timedelta(hours=1))
    export.enqueue()

    testing.advance(3500)
    assert testing.drain() == 0
    testing.advance(101)
    assert testing.drain() == 1


@pytest.mark.parametrize("named", [export, export.module_path])
def test_pause_covers_jobs_stored_under_a_former_path(named):
    export.enqueue()
    Job.objects.update(task="shop.old.export")

    djbus.pause(task=named)
    assert testing.drain() == 0
    djbus.resume(task=export.module_path)
    assert testing.drain() == 1


def test_pause_and_resume_are_announced_and_recorded_once():
    received = []

    def receive(signal, task, by, **facts):
        received.append((signal, task, by))

    signals.task_paused.connect(receive)
    signals.task_resumed.connect(receive)
    djbus.pause(task=export, by="ann")
    djbus.resume(task=export, by="bob")
    djbus.resume(task=export, by="bob")

    path = export.module_path
    assert received == [(signals.task_paused, path, "ann"), (signals.task_resumed, path, "bob")]
    assert sorted(Activity.objects.values_list("action", flat=True)) == ["pause", "resume"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"queue": "mail", "task": export}, "not both"),
        ({"queue": export}, r"\(task=...\)"),
        ({"task": export.func}, "The task of"),
        ({}, "The queue of"),
    ],
)
@pytest.mark.parametrize("operation", [djbus.pause, djbus.resume])
def test_it_takes_one_queue_or_one_task(operation, arguments, message):
    with pytest.raises(InvalidOption, match=message):
        operation(**arguments)
