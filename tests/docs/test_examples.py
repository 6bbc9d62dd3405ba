"""The examples that need a project of their own, and the command lines of every page."""

import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime

import pytest

import djbus
from djbus import testing
from djbus.models import FinishedJob, Job
from tests.docs.pages import DOCS, PAGES, README, ROOT, blocks
from tests.project.tasks import fail
from tests.support.databases import another_database, filled_in
from tests.surface import inventory

VISIT = """
from django.contrib.auth.models import User
from django.test import Client
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("ana"))
print(client.get("/bus/jobs/?state=succeeded").text)
"""

DJANGOS_TASK = """
import importlib, django
task = importlib.import_module("django.tasks" if django.VERSION[0] > 5 else "django_tasks").task

@task(queue_name="mail", priority=5)
def add(a, b):
    return a + b
"""

BEFORE_THE_MOVE = """
from datetime import UTC, datetime
from django.core.management import call_command
from shop.tasks import add

print(add.enqueue(1, b=1).id)
call_command("db_worker", "--batch", "--queue-name=mail", "--no-startup-delay", verbosity=0)
add.enqueue(2, b=3)
add.using(run_after=datetime(2999, 1, 1, tzinfo=UTC)).enqueue(4, 5)
"""

READ_OLD_RESULT = """
from djbus.compat import task_backends
print(task_backends["old"].get_result({id!r}).return_value)
"""


@pytest.mark.process
def test_readme_sets_up_a_new_project(empty_database, tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    for name in ("DJANGO_SETTINGS_MODULE", "PYTHONDONTWRITEBYTECODE"):
        environment.pop(name, None)

    def python(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    python("-m", "django", "startproject", "mysite", ".")
    python("manage.py", "startapp", "shop")
    with (tmp_path / "mysite/settings.py").open("a") as settings:
        settings.write("INSTALLED_APPS += ['shop']\n")
    for block in blocks(README):
        name = re.match(r"# (\S+\.py)", block)[1]
        with (tmp_path / (name if "/" in name else f"mysite/{name}")).open("a") as file:
            file.write(block + (filled_in(empty_database()) if name == "settings.py" else ""))
    [commands] = [block for block in blocks(README, "sh") if "runbus" in block]

    for line in commands.splitlines():
        _, *words = shlex.split(line, comments=True)
        printed = python(*words, *["--burst"] * ("runbus" in words))

    assert "Receipt for order 7" in printed
    assert "send_receipt" in python("manage.py", "shell", "-c", VISIT)


def test_celerys_task_runs_as_a_job_after_one_changed_line(site):
    app, tasks = blocks(DOCS / "from-celery.md")
    [options] = blocks(DOCS / "celery.md")
    code = {
        "mysite/celery.py": app,
        "shop/tasks.py": tasks,
        "shop/__init__.py": "import mysite.celery",
    }
    project = site(code=code, INSTALLED_APPS=["djbus", "shop"], CELERY_WORKER_CONCURRENCY=1)
    project.write(
        "site_settings.py", f"{(project.path / 'site_settings.py').read_text()}\n{options}"
    )

    project.shell("from shop.tasks import send_receipt; send_receipt.delay(7, shop_id=2)")
    project.manage("runbus", "--burst")

    job = FinishedJob.objects.get()
    assert (job.queue, job.result) == ("celery", '"receipt for order 7 of shop 2"')


def test_waiting_jobs_move_from_django_tasks_db_once(site, empty_database):
    settings, move = blocks(DOCS / "from-django-tasks-db.md")
    shared = {
        "code": {"shop/tasks.py": DJANGOS_TASK},
        "INSTALLED_APPS": ["djbus", "django_tasks_db", "shop"],
        "DATABASES": {"default": (database := empty_database())},
    }
    backend = {"BACKEND": "django_tasks_db.DatabaseBackend", "QUEUES": []}
    old, new = site(TASKS={"default": backend}, **shared), site(startup=settings, **shared)
    old.manage("migrate")
    ended = old.shell(BEFORE_THE_MOVE).output.split()[0]

    new.shell(move * 2)
    new.manage("runbus", "--burst")

    assert new.shell(READ_OLD_RESULT.format(id=ended)).output.strip() == "2"
    with another_database(database):
        assert FinishedJob.objects.get().result == "5"
        later = Job.objects.values_list("queue", "priority", "run_at").get()
    assert later == ("mail", 5, datetime(2999, 1, 1, tzinfo=UTC))


def test_receiver_of_the_signals_page_hears_of_a_death(db, ledger, capsys):
    page = {}
    exec(blocks(DOCS / "signals.md")[0], page)
    try:
        job = fail.using(max_attempts=1).enqueue("receipt")
        testing.drain(raise_errors=False)
    finally:
        djbus.signals.job_died.disconnect(page["page_someone"])

    assert f"Job {job.id} is dead (exhausted)" in capsys.readouterr().out


def test_provider_of_the_tracing_page_prints_spans(site):
    project = site(startup=blocks(DOCS / "tracing.md")[0])

    command = project.shell("from tests.project.tasks import noop; noop.enqueue()")

    assert '"name": "send default"' in command.output


def command_lines():
    for page in PAGES:
        for block in blocks(page, "(?:sh|ini|)"):
            for name, rest in re.findall(r"manage\.py (bus|runbus)\b([^|#\n]*)", block):
                yield pytest.param(
                    name, shlex.split(rest), id=f"{page.name}: {name}{rest.rstrip()}"
                )


@pytest.mark.parametrize(("name", "words"), list(command_lines()))
def test_command_line_is_understood(name, words):
    _, unknown = inventory.parsers()[name].parse_known_args(words)

    assert unknown == []


def test_some_test_reads_each_page_that_has_python():
    # These read pages, but run nothing of them.
    readers = ("test_completeness.py", "test_links.py")
    files = (path for path in (ROOT / "tests").rglob("test_*.py") if path.name not in readers)
    tests = "".join(path.read_text() for path in files)
    pages = [page.name for page in DOCS.glob("*.md") if blocks(page)]

    assert [name for name in pages if not re.search(rf'["/]{name}"', tests)] == []
