import email
import email.policy
import json
import logging
import re
import sys
import traceback
from pathlib import Path

import django
import pytest

from djbus import compat, signals, task, testing
from djbus.models import DeadJob
from djbus.runtime import admin_mail
from djbus.runtime.admin_mail import report_jobs
from tests.project.tasks import fail
from tests.support.waiting import wait_for
from tests.telemetry import traced

MANUAL = (Path(__file__).parents[2] / "docs/tracing.md").read_text()
SENTRY = """
import functools, json, sentry_sdk

class ToFile(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            with open("events", "a") as file:
                file.write(json.dumps(event) + "\\n")

sentry_sdk.init = functools.partial(sentry_sdk.init, transport=ToFile())
""" + re.search(r"### Sentry\n\n```python\n(.*?)```", MANUAL, re.DOTALL)[1]
TASKS = """
import asyncio, time
import djbus

@djbus.task(max_attempts=1, timeout=0.2)
async def hang():
    await asyncio.sleep(60)

@djbus.task(max_attempts=1, timeout=0.2)
def dawdle():
    while True:
        time.sleep(0.01)

@djbus.task
def keep_nothing():
    return object()

"""
ADMINS = ["ops@example.com"] if django.VERSION >= (6, 0) else [("Ops", "ops@example.com")]
LABELS = {"shop": "7", "api_token": "hunter2"}


def test_each_death_reaches_sentry_and_a_mail_handler_once_with_its_facts(site):
    deployed = site(
        startup=SENTRY,
        code={"shop/tasks.py": TASKS},
        INSTALLED_APPS=["djbus", "tests.project", "shop"],
        ADMINS=ADMINS,
        EMAIL_BACKEND="django.core.mail.backends.filebased.EmailBackend",
        EMAIL_FILE_PATH="mail",
        LOGGING={
            "version": 1,
            "disable_existing_loggers": False,
            "handlers": {"mail": {"class": "django.utils.log.AdminEmailHandler", "level": "ERROR"}},
            "loggers": {"djbus": {"handlers": ["mail"]}},
        },
    )
    deployed.shell(f"""
        from shop import tasks
        from tests.telemetry import traced

        for task in (traced.fail, tasks.hang, tasks.dawdle, tasks.keep_nothing):
            task.using(labels={LABELS}).enqueue()
        traced.fail_badly.using(labels={LABELS}).enqueue(False)
    """)

    def mails():
        texts = (path.read_bytes() for path in deployed.path.glob("mail/*"))
        letters = (one for text in texts for one in text.split(b"-" * 79 + b"\n") if one)
        found = (email.message_from_bytes(one, policy=email.policy.default) for one in letters)
        return [one.get_content() for one in found if "ERROR: Job" in str(one["Subject"])]

    host = deployed.runbus("--threads", "1")
    wait_for(lambda: len(mails()) >= 5 and DeadJob.objects.count() == 5)
    traced.crash.using(labels=LABELS).enqueue()
    wait_for(lambda: DeadJob.objects.count() == 6)
    assert host.stop() == 0

    events = [json.loads(line) for line in (deployed.path / "events").read_text().splitlines()]
    deaths = {one["extra"]["job_id"]: one for one in events if "job_id" in one["extra"]}
    assert len(events) == len(deaths) + 1, "the one other event is of the crashed process"
    assert len(deaths) == len(mails()) == 6
    for job in DeadJob.objects.all():
        event = deaths[job.id]
        facts = [event["extra"][name] for name in ("task", "queue", "attempt")]
        assert facts == [job.task, "default", 2 if job.task.endswith(".fail") else 1]
        assert event["extra"]["labels"]["shop"] == "7"
        assert job.task in event["logentry"]["message"]
        # What Sentry groups by: the frames if there are any, and otherwise the error's text.
        [error] = event["exception"]["values"]
        assert "threads" not in event
        if frames := error.get("stacktrace", {}).get("frames"):
            assert f"{frames[0]['module']}.{frames[0]['function']}" == job.task
        else:
            assert error["value"].startswith(f"{job.task} died of ")
        [mail] = [one for one in mails() if f"job_id: {job.id}\n" in one]
        assert f"task: {job.task}\nqueue: default\n" in mail
        assert '"shop": "7"' in mail
        assert "hunter2" not in mail + json.dumps(event)


@pytest.fixture
def die(db, settings):
    settings.ADMINS = ADMINS
    traced.fail.using(max_attempts=1).enqueue()
    return lambda: testing.drain(raise_errors=False)


@task(max_attempts=1)
def unlock(passphrase):
    raise ValueError


def test_tracker_gets_the_variables_of_a_job_only_if_it_has_no_secret(db, ledger):
    class Tracker(logging.Handler):
        def emit(self, record):
            frames = traceback.walk_tb(record.exc_info[2])
            seen[record.task] = [dict(frame.f_locals) for frame, _ in frames]

    seen, logger = {}, logging.getLogger("djbus")
    logger.addHandler(tracker := Tracker(logging.ERROR))
    try:
        unlock.enqueue("hunter2")
        fail.using(max_attempts=1).enqueue("plain")
        testing.drain(raise_errors=False)
    finally:
        logger.removeHandler(tracker)

    assert seen[unlock.module_path] == [{}]
    assert seen[fail.module_path][0]["name"] == "plain"


def test_receiver_gets_the_variables_of_a_job_that_has_no_secret(db, ledger, caplog):
    def receiver(**kwargs):
        seen.extend(dict(frame.f_locals) for frame, _ in traceback.walk_tb(sys.exc_info()[2]))

    seen = []
    caplog.set_level(logging.INFO, compat.task_logger.name)
    compat.task_signals.task_finished.connect(receiver)
    try:
        fail.using(max_attempts=1).enqueue("plain")
        testing.drain(raise_errors=False)
    finally:
        compat.task_signals.task_finished.disconnect(receiver)

    assert "plain" in [variables.get("name") for variables in seen]


def test_death_is_the_only_error_record_and_its_mail_is_left_to_alerts(die, caplog, mailoutbox):
    die()

    assert [one.name for one in caplog.records if one.levelno > logging.INFO] == ["djbus"]
    assert mailoutbox == []


def test_mail_handler_of_the_root_logger_leaves_deaths_to_alerts(die, mailoutbox, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [*logging.getLogger("django").handlers])
    die()

    assert mailoutbox == []


@pytest.mark.parametrize("propagates", [True, False])
def test_failing_receiver_is_mailed_once_if_at_all(die, mailoutbox, monkeypatch, propagates):
    monkeypatch.setattr(logging.getLogger("djbus"), "propagate", propagates)
    monkeypatch.setattr(report_jobs, "_reported_at", {})
    traced.fail.using(max_attempts=1).enqueue()
    signals.job_died.connect(receiver := lambda **_: 1 / 0)
    die()
    signals.job_died.disconnect(receiver)

    assert ["The receiver" in one.subject for one in mailoutbox] == [True] * propagates


def test_error_without_an_exception_is_mailed_once_if_no_alert_tells_of_it(
    settings, mailoutbox, monkeypatch
):
    settings.ADMINS = ADMINS
    monkeypatch.setattr(report_jobs, "_reported_at", {})
    logging.getLogger("djbus").error("The outbox cannot be relayed.")
    for process in ("web-1:7", "web-1:8"):
        logging.getLogger("djbus").error("Process %s crashed.", process, extra=admin_mail.WANTED)

    assert [one.subject for one in mailoutbox] == ["[Django] ERROR: Process web-1:7 crashed."]


def test_no_second_mail_where_the_project_has_its_own_handler(die, mailoutbox, monkeypatch):
    monkeypatch.setattr(
        logging.getLogger("djbus"), "handlers", logging.getLogger("django").handlers
    )
    die()

    assert len(mailoutbox) == 1


def test_handler_that_raises_loses_no_outcome(die, monkeypatch):
    broken = type("Broken", (logging.Handler,), {"emit": lambda *given: 1 / 0})()
    monkeypatch.setattr(logging.getLogger("djbus"), "handlers", [broken])
    die()

    assert DeadJob.objects.count() == 1
