"""When queued mail goes out, when it is tried again, and what is kept of it."""

import asyncio
import logging
import socket
from contextlib import suppress
from urllib.parse import quote

import django
import pytest
from django.core import mail
from django.core.mail.backends.base import BaseEmailBackend
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction

import djbus
from djbus import Alert, conf, testing
from djbus.alerts import mail as alert_mail
from djbus.contrib.checks import check_mail
from djbus.contrib.mail import EmailBackend
from djbus.contrib.mail.tasks import deliver
from djbus.exceptions import InvalidOption
from djbus.models import DeadJob, FailedEvent, FinishedJob, Job, QueuedMail
from tests.contrib.conftest import QUEUED, REAL
from tests.dashboard.visitor import staff
from tests.telemetry.test_errors import ADMINS

pytestmark = [pytest.mark.usefixtures("route"), pytest.mark.filterwarnings("ignore:.*deprecated")]
ANA, BEN, CY = "ana@example.com", "ben@example.com", "cy@example.com"
TOKEN = "c9x2k1-77aa0b3f"
LINK = f"https://shop.example/reset/{TOKEN}/"


def send(*to, **options):
    return mail.send_mail("Your account", f"Open {LINK}", None, to or [ANA], **options)


def drain():
    return testing.drain(scheduled=True, raise_errors=False)


class Provider(BaseEmailBackend):
    """Fails as the client of an HTTP API does."""

    statuses = []

    def send_messages(self, email_messages):
        error = OSError(f"Bad request: {quote(email_messages[0].body, safe='')}")
        error.status_code = self.statuses.pop(0)
        raise error


class Forwarder(BaseEmailBackend):
    def send_messages(self, email_messages):
        return mail.get_connection().send_messages(email_messages)


@pytest.mark.parametrize("with_mailers", {False, django.VERSION >= (6, 1)})
def test_each_message_is_a_job_in_the_callers_transaction(route, smtp, with_mailers):
    route(with_mailers=with_mailers)
    with transaction.atomic():
        send(CY)
        transaction.set_rollback(True)

    assert mail.send_mass_mail([("Hi", "Text", None, to) for to in ([ANA], [], [BEN])]) == 2

    assert (Job.objects.count(), QueuedMail.objects.count(), check_mail()) == (2, 2, [])
    assert testing.drain() == 2
    assert smtp.recipients == [[ANA], [BEN]]
    assert not QueuedMail.objects.exists()


def test_inline_sends_at_once_and_keeps_nothing(smtp):
    with testing.inline():
        send()

    assert (smtp.recipients, QueuedMail.objects.count()) == ([[ANA]], 0)


def test_async_code_may_send(transactional_db):
    async def view():
        return send()

    assert (asyncio.run(view()), Job.objects.count()) == (1, 1)


@pytest.mark.parametrize(
    ("replies", "runs", "arrives"),
    [
        ({"DATA": ["451 Later", "421 Closing"]}, 3, True),
        ({ANA: ["450 Greylisted"]}, 2, True),
        ({"AUTH": ["535 Wrong password"] * 2}, 2, True),
        ({"DATA": ["530 Log in first"]}, 2, True),
        ({"QUIT": ["500 " + "x" * 9000]}, 1, True),
        ({"DATA": ["554 Spam"]}, 1, False),
        ({ANA: ["550 No such user"]}, 1, False),
    ],
)
def test_only_a_refusal_of_the_message_is_final(route, smtp, replies, runs, arrives):
    route(username="shop", password="word")
    smtp.replies = replies
    send()

    assert drain() == runs
    assert (len(smtp.received), DeadJob.objects.count()) == (arrives, not arrives)


def test_retries_outlast_a_night_without_a_server(route, smtp):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        route(port=silent.getsockname()[1])
        send()
        testing.drain(raise_errors=False)
    route()

    assert "ConnectionRefusedError" in FailedEvent.objects.get().message
    assert sum(map(deliver.backoff.delay, range(1, Job.objects.get().max_attempts))) > 20 * 3600
    assert (drain(), smtp.recipients) == (1, [[ANA]])


def test_nobody_gets_it_twice_when_only_some_are_refused(smtp):
    smtp.replies = {BEN: ["452 Full"], CY: ["550 No such user"]}
    send(ANA, f"Ben <{BEN}>", CY)

    drain()

    dead = DeadJob.objects.get()
    assert (smtp.recipients, dead.message) == ([[ANA], [BEN]], f"550 No such user (for {CY})")
    djbus.redrive(dead.id)
    drain()
    assert smtp.recipients == [[ANA], [BEN], [CY]]
    assert len({one.content for one in smtp.received}) == 1


def test_session_that_ends_among_the_recipients_loses_none(smtp):
    smtp.replies = {BEN: ["421 Closing"]}
    send(ANA, BEN, CY)

    assert (drain(), smtp.recipients) == (2, [[ANA, BEN, CY]])


def test_run_after_a_lost_outcome_sends_nothing(smtp):
    send()
    deliver.call(**testing.enqueued(deliver)[0].kwargs)

    assert (testing.drain(), smtp.recipients) == (1, [[ANA]])


def test_api_is_tried_again_until_it_refuses_the_message(route, monkeypatch):
    route(real=f"{__name__}.Provider")
    monkeypatch.setattr(Provider, "statuses", [503, 429, 401, 422])
    send()

    assert drain() == 4
    assert "Bad request" in (message := DeadJob.objects.get().message)
    assert not any(part in message for part in TOKEN.split("-"))


def test_operator_sees_the_subject_and_recipients_but_no_content(smtp, caplog, capsys):
    smtp.replies["DATA"] = [f"554 Blocked link {LINK}"]
    send()
    drain()
    job = DeadJob.objects.get().id

    call_command("bus", "show", str(job))
    page = staff(is_superuser=True).client.get(f"/bus/jobs/{job}/").text

    for output in (page, capsys.readouterr().out):
        assert all(part in output for part in (ANA, "Your account", "554 Blocked link"))
        assert "77aa0b3f" not in output
    stored = [*DeadJob.objects.values(), *FailedEvent.objects.values()]
    assert "77aa0b3f" not in f"{stored} {caplog.text}"


def test_content_goes_when_a_job_is_cancelled_or_discarded(smtp):
    smtp.replies["DATA"] = ["554 Spam"]
    send()
    drain()
    send()
    assert QueuedMail.objects.count() == 2

    djbus.discard(DeadJob.objects.get().id)
    djbus.cancel(Job.objects.get().id)

    assert (QueuedMail.objects.count(), FinishedJob.objects.count()) == (0, 2)


def test_edited_or_repeated_job_says_why_it_sends_nothing(smtp):
    send()
    arguments = testing.enqueued(deliver)[0].kwargs

    with pytest.raises(djbus.Abort, match="cannot be edited"):
        deliver.call(**{**arguments, "to": [BEN]})
    testing.drain()
    with pytest.raises(djbus.Abort, match="cannot be sent again"):
        deliver.call(**arguments)

    assert smtp.recipients == [[ANA]]


def test_dashboard_says_what_was_refused_and_neither_edits_nor_repeats_mail(smtp):
    smtp.replies["DATA"] = ["550 No such user"]
    send(ANA), send(BEN)
    drain()
    dead, sent = DeadJob.objects.get().id, FinishedJob.objects.get().id
    operator = staff(is_superuser=True)

    assert f"550 No such user (for {ANA})." in str(djbus.why(dead))
    assert ANA not in staff("view_bus").open(f"/bus/jobs/{dead}/").html
    assert operator.open(f"/bus/jobs/{dead}/").button("redrive")
    for action, job in (("edit", dead), ("enqueue_again", sent)):
        assert f"/actions/{action}/" not in operator.open(f"/bus/jobs/{job}/").html
        report = operator.press(f"/bus/actions/{action}/?job={job}", confirm=1)
        assert "Queued mail cannot be edited" in report.text
    assert not Job.objects.exists()


@pytest.mark.parametrize("key", ["*", "queue:default"])
def test_new_setting_does_not_make_waiting_mail_atomic(settings, smtp, key):
    smtp.replies = {BEN: ["452 Full"]}
    send(ANA, BEN)
    settings.DJBUS = {**getattr(settings, "DJBUS", {}), "TASK_OPTIONS": {key: {"atomic": True}}}

    drain()

    assert smtp.recipients == [[ANA], [BEN]]


def test_message_that_outlived_its_job_is_pruned_with_it():
    send(ANA)
    send(BEN)
    left, waiting = QueuedMail.objects.order_by("job_id")
    djbus.cancel(left.job_id)
    # The first release knows nothing of the table, so it ends a job and leaves this row.
    left.save(force_insert=True)

    testing.advance(conf.current().keep_finished + 1)

    assert list(QueuedMail.objects.all()) == [waiting]


def test_error_reports_bypass_the_queue(settings, smtp):
    settings.ADMINS = ADMINS
    alert_mail.send(alert_mail.admins(), Alert("test", sentence="A test."))
    assert (len(smtp.received), Job.objects.count(), FinishedJob.objects.count()) == (1, 0, 0)

    with transaction.atomic():
        with suppress(DatabaseError):
            connection.cursor().execute("SELECT 1 / 0")
        logging.getLogger("django.request").error("The view failed.")
        transaction.set_rollback(True)

    assert "The view failed." in smtp.parsed(1)["Subject"]


def test_fail_silently_covers_the_database_only():
    with transaction.atomic():
        connection.cursor().execute("SET TRANSACTION READ ONLY")
        assert send(fail_silently=True) == 0
        with pytest.raises(DatabaseError, match="read-only"):
            send()
        transaction.set_rollback(True)


def test_credentials_of_one_call_are_refused():
    with pytest.raises(InvalidOption, match="username, password"):
        EmailBackend(username="ana", password="word")


@pytest.mark.parametrize("with_mailers", {False, django.VERSION >= (6, 1)})
@pytest.mark.parametrize(("real", "words"), [(QUEUED, "leads back"), ("no.Such", "No module")])
def test_check_names_a_real_backend_that_cannot_send(route, with_mailers, real, words):
    route(real=real, with_mailers=with_mailers)

    assert (check_mail()[0].id, words in check_mail()[0].msg) == ("djbus.E005", True)


@pytest.mark.skipif(django.VERSION < (6, 1), reason="MAILERS came in Django 6.1.")
def test_check_names_options_that_belong_to_the_real_backend(settings):
    queued = {"BACKEND": QUEUED, "OPTIONS": {"using": "real", "host": "127.0.0.1"}}
    settings.MAILERS = {**settings.MAILERS, "default": queued}

    assert "cannot pass host on" in check_mail()[0].msg


def test_check_wants_a_real_backend_only_if_mail_is_queued(route, settings):
    route(REAL, with_mailers=False)
    settings.DJBUS = {}
    assert check_mail() == []

    settings.EMAIL_BACKEND = QUEUED
    if django.VERSION >= (6, 1):
        settings.MAILERS = {"default": {"BACKEND": QUEUED}}
    [fault] = [one for one in django.core.checks.run_checks() if one.id == "djbus.E005"]
    assert "must name" in fault.msg


def test_backend_that_hands_mail_back_makes_no_endless_chain(route):
    route(real=f"{__name__}.Forwarder")
    send()

    assert testing.drain(raise_errors=False) == 1
    assert "leads back" in FailedEvent.objects.get().message


def test_worker_sends_from_the_queue_that_task_options_names(site, smtp):
    options = {deliver.module_path: {"queue_name": "mail", "max_attempts": 2, "backoff": 0}}
    project = site(
        EMAIL_BACKEND=QUEUED,
        EMAIL_HOST="127.0.0.1",
        EMAIL_PORT=smtp.port,
        DJBUS={"EMAIL_BACKEND": REAL, "TASK_OPTIONS": options},
    )
    smtp.replies["DATA"] = ["451 Later"]

    project.shell(f"from django.core.mail import send_mail; send_mail('Hi', '', None, ['{ANA}'])")
    project.manage("runbus", "--burst")

    job = FinishedJob.objects.get()
    assert (job.queue, job.attempts, job.max_attempts) == ("mail", 2, 2)
    assert (smtp.recipients, QueuedMail.objects.count()) == ([[ANA]], 0)
