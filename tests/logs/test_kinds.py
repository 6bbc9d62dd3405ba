"""Subscribers and Celery's tasks have logs as other jobs do."""

import logging

import pytest

import djbus
from djbus.models import FinishedJob
from djbus.testing import drain, logged
from tests.events.conftest import subscribe  # noqa: F401

pytestmark = pytest.mark.django_db


def texts():
    return [[line.text for line in logged(job.id)] for job in FinishedJob.objects.order_by("id")]


def test_each_delivery_has_its_own_lines_without_the_events_secrets(subscribe):  # noqa: F811
    for name in ("first", "second"):
        subscribe(name, "paid", then=lambda event, name=name: print(name, event.payload["token"]))
    djbus.publish("paid", {"token": "hunter2-xyzzy"})
    drain()
    assert sorted(texts()) == [["first [redacted]"], ["second [redacted]"]]


def test_a_celery_task_has_its_own_lines_and_not_the_tracers(caplog):
    from celery.utils.log import get_task_logger

    from tests.contrib.celery import run_tasks

    @run_tasks.task()
    def tell(password):
        get_task_logger(__name__).info("with %s", password)

    caplog.set_level(logging.INFO, "celery.app.trace")
    tell.delay("hunter2-xyzzy")
    drain()
    assert texts() == [["with [redacted]"]]
