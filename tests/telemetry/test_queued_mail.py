import logging

import pytest

from djbus import testing
from djbus.models import DeadJob, Job
from djbus.runtime.admin_mail import report_jobs
from tests.support.waiting import stays_true, wait_for
from tests.telemetry import queued_mail
from tests.telemetry.test_errors import ADMINS

BACKEND = "tests.telemetry.queued_mail.Backend"


@pytest.fixture
def mail_is_queued(db, settings, monkeypatch):
    settings.ADMINS, settings.EMAIL_BACKEND = ADMINS, BACKEND
    monkeypatch.setattr(report_jobs._tracer, "has_enqueued", False)
    monkeypatch.setattr(report_jobs, "_reported_at", {})


def test_death_of_a_report_is_not_reported_even_by_another_process(runbus):
    groups = {"first": {"queues": "first"}, "second": {"queues": "default"}}
    own = {"WORKERS": groups, "ALERTS": {"repeat": None}, "LEASE": 2}
    host = runbus(DJBUS=own, ADMINS=ADMINS, EMAIL_BACKEND=BACKEND)

    queued_mail.deliver.using(queue_name="first").enqueue("A customer's receipt")

    # With so short a lease, a slow start is worth an alert of its own.
    reports = DeadJob.objects.filter(payload__contains="died")
    wait_for(lambda: reports.exists() and not Job.objects.exists())
    stays_true(lambda: reports.count() == 1, 1.5)
    assert host.log.count(" died in the last hour") == 1


def test_nor_through_a_handler_of_the_project(mail_is_queued, monkeypatch):
    handlers = logging.getLogger("django").handlers
    monkeypatch.setattr(logging.getLogger("djbus"), "handlers", handlers)
    queued_mail.deliver.enqueue("A customer's receipt")

    testing.drain(raise_errors=False)

    assert (DeadJob.objects.count(), Job.objects.count()) == (2, 0)


def test_error_that_a_report_may_have_caused_is_not_mailed_again_and_again(mail_is_queued):
    for _ in range(10):
        logging.getLogger("djbus").error("A receiver failed.", exc_info=ValueError())

    assert Job.objects.count() == 1
