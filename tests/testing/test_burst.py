"""`call_command("runbus", "--burst")` in a test."""

import asyncio
import signal
import threading
import time
from contextlib import nullcontext
from datetime import timedelta

import pytest
from django.conf import settings
from django.core import mail
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.utils import translation

import djbus
from djbus.db.caller import Caller
from djbus.exceptions import JobTimeout
from djbus.store import upkeep
from tests.support.databases import default_database, query
from tests.tasks.samples import note, notes

pytestmark = pytest.mark.django_db(transaction=True)


@djbus.task
def greet():
    mail.send_mail(settings.GREETING, translation.get_language(), None, ["ana@example.com"])
    translation.activate("ja")


@djbus.task(max_attempts=1, timeout=0.05)
def hang(in_a_query):
    query("SELECT pg_sleep(60)") if in_a_query else time.sleep(60)


@djbus.task(max_attempts=1, timeout=0.05)
async def hang_async():
    await asyncio.sleep(60)


def burst(*flags):
    call_command("runbus", "--burst", *flags)


@pytest.mark.filterwarnings("ignore:.*default mailer")
def test_jobs_have_the_tests_settings_and_outbox_and_start_clean(settings):
    settings.GREETING = "Hello"
    djbus.enqueue_many([djbus.job(greet)] * 2)

    with translation.override("de"):
        burst()
        assert translation.get_language() == "de"

    assert [(one.subject, one.body) for one in mail.outbox] == [("Hello", "en-us")] * 2


def test_only_due_jobs_of_the_chosen_queues_run_in_a_strict_groups_order(settings):
    settings.DJBUS = {"WORKERS": {"one": {"queues": "b, a", "strict": True}, "two": {}}}
    for queue in "abc":
        note.using(queue_name=queue).enqueue(queue)
    note.using(queue_name="a", delay="1h").enqueue("later")

    burst("--only=scheduler")
    assert notes() == []
    burst("--group=one")
    assert notes() == ["b", "a"]
    burst("--queues=c")
    assert notes() == ["b", "a", "c"]


def test_standby_group_takes_only_the_jobs_that_have_waited():
    note.enqueue("old")
    djbus.testing.advance("2h")
    note.enqueue("young")

    burst("--standby=1h")
    assert notes() == ["old"]


def test_it_stays_for_a_rate_limit_that_soon_has_room():
    for per in (0.1, "1h"):
        limited = note.using(rate_limit=djbus.RateLimit(1, per=per, key=f"per {per}"))
        djbus.enqueue_many([djbus.job(limited, str(per))] * 2)

    burst()

    assert sorted(notes()) == ["0.1", "0.1", "1h"]


def test_due_tick_is_fired_but_no_deploy_task(settings):
    entry = {"task": note.module_path, "args": ["deploy"]}
    settings.DJBUS = {"REVISION": "one", "DEPLOY_TASKS": {"warm": entry}}
    djbus.schedule("hourly", djbus.job(note, "tick"), timedelta(hours=1), missed="once")
    upkeep.shift_time(Caller(), 3600)

    burst("--only=workers")
    assert notes() == []
    burst()
    assert notes() == ["tick"]


def test_timeouts_are_recorded_and_not_raised():
    handler = signal.getsignal(signal.SIGALRM)
    jobs = [hang.enqueue(False), hang.enqueue(True), hang_async.enqueue()]

    burst()

    assert [djbus.wait(job, 0).errors[0].exception_class for job in jobs] == [JobTimeout] * 3
    assert signal.getsignal(signal.SIGALRM) == handler


local = threading.local()
SESSION = """
    SELECT current_setting('search_path'), coalesce(current_setting('app.tenant', true), ''),
        to_regclass('pg_temp.scratch')::text,
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
            AND objid::int IN (5, -7, 90210))
"""


def state():
    with connection.cursor() as cursor:
        cursor.execute(SESSION)
        return [*cursor.fetchone(), getattr(connection, "tenant", None), vars(local).copy()]


@djbus.task(max_attempts=1)
def look_and_litter():
    found = state()
    local.tenant = connection.tenant = "acme"
    connection.cursor().execute(
        "CREATE TEMP TABLE scratch (n int); SET search_path = acme; SET app.tenant = 'acme';"
        "SELECT pg_advisory_lock(-7), pg_advisory_lock(-7), pg_advisory_lock_shared(-1, 90210)"
    )
    return found


@pytest.mark.parametrize("around", [nullcontext, transaction.atomic])
def test_what_a_job_leaves_reaches_neither_the_next_job_nor_the_test(around, monkeypatch):
    monkeypatch.setattr(local, "user", "ana", raising=False)
    try:
        with around():
            connection.cursor().execute("SET app.tenant = 'mine'; SELECT pg_advisory_lock(5)")
            before, jobs = state(), [look_and_litter.enqueue() for _ in range(2)]

            burst()

            assert state() == before
    finally:
        connection.close()
    first, second = (djbus.wait(job, 0).return_value for job in jobs)
    tenant, locks = ("", 0) if around is nullcontext else ("mine", 1)
    assert first == second == [before[0], tenant, None, locks, None, {}]


def test_without_burst_it_is_refused():
    with pytest.raises(CommandError, match="In a test, runbus needs --burst"):
        call_command("runbus")


PROJECT_TESTS = """
import djbus
from django.core import mail
from django.core.management import call_command
from django.db import connections
from django.test import TransactionTestCase

@djbus.task(max_attempts=1)
def visit(alias):
    with connections[alias].cursor() as cursor:
        cursor.execute("SELECT current_database()")
        mail.send_mail(cursor.fetchone()[0], "", None, ["ana@example.com"])

class Burst(TransactionTestCase):
    databases = {"default", "second", "mirror"}

    def test_databases(self):
        *_, unlisted = [visit.enqueue(one) for one in ("default", "second", "mirror", "unlisted")]
        call_command("runbus", "--burst")
        assert [one.subject.rpartition("_")[2] for one in mail.outbox] == ["one", "two", "one"]
        assert "are not allowed in this test" in djbus.wait(unlisted).errors[0].traceback
"""
RUNNERS = {
    "django": ["manage.py", "test", "--noinput"],
    "pytest": ["-m", "pytest", "-p", "pytest_django.plugin", "--nomigrations"],
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_jobs_reach_only_the_tests_databases_and_outbox(site, runner):
    real = default_database()
    databases = {
        "default": {**real, "TEST": {"NAME": f"{real['NAME']}_one", "MIGRATE": False}},
        "second": {
            **real,
            "NAME": f"{real['NAME']}_second",
            "TEST": {"NAME": f"{real['NAME']}_two", "MIGRATE": False},
        },
        "mirror": {**real, "TEST": {"MIRROR": "default"}},
        "unlisted": {**real, "NAME": f"{real['NAME']}_unlisted", "TEST": {}},
    }
    startup = """
        import django
        console = "django.core.mail.backends.console.EmailBackend"
        if django.VERSION >= (6, 1):
            globals().pop("EMAIL_BACKEND", None)
            MAILERS = {"default": {"BACKEND": console}}
        else:
            EMAIL_BACKEND = console
    """
    project = site(code={"test_jobs.py": PROJECT_TESTS}, DATABASES=databases, startup=startup)
    for name in [name for name in project.env if name.startswith("PYTEST_")]:
        del project.env[name]
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    command = project.start(*RUNNERS[runner])

    assert command.wait() == 0, command.log
