"""djbus beside each version of django-tasks that differs, as apps such as Wagtail pin them."""

import functools
import os
import sys
import tomllib

import django
import pytest
from packaging.requirements import Requirement

from tests.support.sites import ROOT
from tests.test_install import run

pytestmark = pytest.mark.xdist_group("backports")

TASKS = """
import djbus
from django_tasks import task

@task()
def add(a, b):
    return a + b

@task(backend="inline")
def double(a):
    return a * 2

@task()
def refuse():
    raise KeyError("no")

@djbus.task(takes_context=True)
def count(context, amount):
    return context.attempt, amount + 1
"""

SCRIPT = """
from decimal import Decimal
import django_tasks, djbus, djbus.testing
from django.core.management import call_command
from django.db import transaction
from django.test import override_settings
from djbus import compat
from shop.tasks import add, count, double, refuse

assert django_tasks.__version__ == {version!r}
call_command("check", fail_level="WARNING")
finished = []
def note(task_result, **kwargs):
    finished.append(task_result.id)
compat.task_signals.task_finished.connect(note)

assert double.enqueue(1).return_value == 2
# This one is the backport's own class on Django 6 too.
moved = double.using(backend="default", priority=3)
assert type(moved).__module__.startswith("django_tasks.")
good = [add.using(queue_name="sums").enqueue(2, b=3), moved.enqueue(4), count.enqueue(Decimal(7))]
good += map(moved.get_result, djbus.enqueue_many([djbus.job(moved, 5)]))
bad = refuse.enqueue()
assert not any(result.is_finished for result in good)
finished.clear()

djbus.testing.drain(raise_errors=False)

for result in (*good, bad):
    result.refresh()
assert [result.return_value for result in good] == [5, 8, (1, Decimal(8)), 10], good
assert sorted(finished) == sorted(result.id for result in (*good, bad))
assert add.get_result(good[0].id).task.queue_name == "sums"
assert (bad.status, bad.attempts, bad.errors[0].exception_class) == ("FAILED", 1, KeyError)
assert getattr(bad, "exception_class", KeyError) is KeyError

inline = {{"default": {{"BACKEND": compat.ImmediateBackend.__module__ + ".ImmediateBackend"}}}}
with override_settings(TASKS=inline), transaction.atomic():
    assert count.enqueue(Decimal(8)).return_value == (1, Decimal(9))
print(good[0].status)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Gives a folder that holds one distribution, without its dependencies."""

    @functools.cache
    def install(requirement):
        folder = tmp_path_factory.mktemp("installed")
        pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--no-deps"]
        run(*pip, "--target", folder, requirement, cwd=folder)
        return folder

    return install


@pytest.fixture
def project(site, installed):
    def make(version, on_django_5):
        folders = [ROOT, installed(f"django-tasks=={version}")]
        if on_django_5 and django.VERSION >= (6, 0):
            folders.append(installed("Django~=5.2.0"))
        return site(
            code={"shop/tasks.py": TASKS},
            env={"PYTHONPATH": os.pathsep.join(map(str, folders))},
            INSTALLED_APPS=["djbus", "shop"],
            ROOT_URLCONF=None,
            DJBUS={"MAX_ATTEMPTS": 1},
            TASKS={
                "default": {"BACKEND": "djbus.Backend"},
                "inline": {"BACKEND": "django_tasks.backends.immediate.ImmediateBackend"},
            },
        )

    return make


@pytest.mark.parametrize(
    ("version", "on_django_5"),
    [("0.7.0", True), ("0.8.1", True), ("0.9.0", True), ("0.11.0", True), ("0.7.0", False)],
)
def test_jobs_of_both_decorators_run(project, version, on_django_5):
    if not on_django_5 and django.VERSION < (6, 0):
        pytest.skip("It needs Django 6.")
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [backport] = [one for one in map(Requirement, needs) if one.name == "django-tasks"]

    status = project(version, on_django_5).shell(SCRIPT.format(version=version)).output.split()[-1]

    assert status == ("SUCCEEDED" if on_django_5 else "SUCCESSFUL")
    assert version in backport.specifier


def test_version_that_cannot_work_is_refused_with_what_to_install(project):
    log = project("0.5.0", on_django_5=True).manage("check", check=False).log

    assert 'not 0.5.0. Install "django-tasks>=0.6.1,<0.13"' in log
