"""The examples on the page of each feature run, and that page names each option."""

import re
import sys
import types
import unittest

import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.management import call_command
from django.template import Context, Template

import djbus
from djbus import testing
from djbus.conf import reading, revision
from djbus.insight.jobs import filters
from djbus.limits import kinds
from djbus.models import FinishedJob, Job
from djbus.recurring import entries as recurring
from djbus.recurring import schedules
from djbus.tasks import options, registry
from tests.docs.pages import DOCS, PAGES, blocks


def text_of(name):
    return (DOCS / name).read_text()


@pytest.fixture
def examples(db, monkeypatch):
    """Runs the Python blocks of a page as one module."""

    def run(name):
        module = types.ModuleType(f"examples_of_{name.removesuffix('.md')}")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        for block in re.findall(r"```python\n(.*?)```", text_of(name), re.DOTALL):
            exec(block, vars(module))
        return module

    yield run
    for task in registry.declared():
        if task.func.__module__.startswith("examples_of_"):
            registry.forget(task)


def test_examples_of_tasks_run(examples, settings):
    page = examples("tasks.md")
    assert testing.drain() == 1001
    assert Job.objects.get().labels == {"shop": "1"}

    settings.DJBUS = {"MIDDLEWARE": f"{page.__name__}.TenantMiddleware"}
    token = page.tenant.set("acme")
    busy = page.charge.enqueue("busy")
    page.tenant.reset(token)
    testing.drain(scheduled=True)

    finished = FinishedJob.objects.get(pk=busy.id)
    assert (finished.attempts, finished.labels) == (4, {"tenant": "acme"})


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("ReminderTests", "test_reminder_goes_out_after_an_hour"),
        ("ReminderTests", "test_inline"),
        ("ScheduleTests", "test_reminder_goes_out_daily"),
    ],
)
def test_examples_of_testing_pass(examples, case, name):
    outcome = unittest.TestResult()

    getattr(examples("testing.md"), case)(name).run(outcome)

    assert (outcome.testsRun, outcome.errors, outcome.failures) == (1, [], [])


@pytest.mark.parametrize("name", ["waits", "goes_out_in_the_morning"])
def test_examples_of_testing_with_pytest_pass(examples, bus, name):
    getattr(examples("test-tools.md"), f"test_reminder_{name}")(bus)


def test_examples_of_limits_run(examples):
    examples("limits.md")

    assert testing.drain() == 6
    testing.advance(30)
    assert testing.drain() == 1


def test_examples_of_workflows_run(examples, capsys):
    page = examples("workflows.md")
    testing.drain()
    page.total.refresh()

    assert page.total.return_value == 2500
    printed = capsys.readouterr().out
    assert "Order 7 was not charged. Job" in printed
    assert "Imported 100 of 100 rows." in printed


def test_examples_of_streams_run(examples, settings):
    page = examples("streams.md")
    testing.drain()

    assert "Download" in testing.streamed(page.result)[0].data
    assert reading.read(page.DJBUS)[1] == []
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "django_htmx"]
    source = "".join(re.findall(r"```html\n(.*?)```", text_of("streams.md"), re.DOTALL))
    context = {"result": page.result, "order": {"pk": 7}, "user": AnonymousUser()}
    assert Template(source).render(Context(context)).count("/bus/streams/") == 3


def test_example_of_an_audience_keeps_the_notice_for_its_user(examples, rf, django_user_model):
    request = rf.post("/", {"text": "Hi"})
    request.user = django_user_model.objects.create(username="ana")

    examples("audiences.md").say(request, 1)

    assert [one.data for one in testing.streamed(to=request.user)] == ["<li>Hi</li>", "Sent"]
    assert [one.data for one in testing.streamed(to=None)] == ["<li>Hi</li>"]


def test_example_of_discarding_ends_the_job_of_a_deleted_user(examples):
    examples("discarding.md").welcome.enqueue(7)
    testing.drain()

    assert FinishedJob.objects.get().outcome == "discarded"


def test_example_of_a_manual_task_starts_from_the_shell(examples):
    page = examples("manual-tasks.md")
    [line] = blocks(DOCS / "manual-tasks.md", "sh")

    call_command(*line.split()[2:])

    [job] = testing.enqueued(page.close_books)
    assert (job.kwargs["shops"], job.kwargs["dry_run"]) == ([3, 7], False)


def test_examples_of_events_run(examples, capsys):
    examples("events.md")

    assert testing.drain() == 3
    assert capsys.readouterr().out.count("Thank you for order") == 3


def test_examples_of_recurring_tasks_run(examples):
    entries = examples("recurring.md").DJBUS["RECURRING_TASKS"]
    testing.advance(86_400)
    assert testing.drain() == 1

    faults = []
    for entry in entries.values():
        entry.update({"task": "tests.project.tasks.noop"} if "task" in entry else {})
    assert (len(recurring.read(entries, faults)), faults) == (3, [])


def test_schedules_in_the_docs_can_be_read():
    [table] = re.findall(r"\| form \|.*?\n\n", text_of("recurring.md"), re.DOTALL)
    examples = re.findall(r"`(.*?)`", table.replace("`timedelta`", ""))

    assert examples
    assert all(schedules.read(one) for one in examples)


def test_examples_of_operations_and_the_dashboard_run(examples):
    assert "SMTP is down" in str(examples("operations.md").reason)
    assert examples("dashboard.md").urlpatterns[0].app_name == "djbus"


@pytest.mark.parametrize("name", ["settings.md", "workers.md"])
def test_example_settings_are_valid(examples, name):
    assert reading.read(examples(name).DJBUS)[1] == []


def test_examples_of_the_database_are_valid(examples):
    page, faults = examples("database.md"), []

    assert (len(recurring.read(page.DJBUS["RECURRING_TASKS"], faults)), faults) == (1, [])


def test_example_of_a_migration_blocks_no_worker(examples):
    column, index = examples("development.md").Migration.operations

    assert type(column).__name__ == "AddColumn"
    assert type(index).__name__ == "AddIndexConcurrently"


def test_example_of_a_pooler_listens_on_the_direct_alias(examples):
    page = examples("hosting.md")

    assert page.DATABASES[page.DJBUS["LISTEN"]]["HOST"] != page.DATABASES["default"]["HOST"]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("streams.md", reading.STREAMS),
        ("tasks.md", {**options.OF_DECORATOR, **options.OF_USING}),
        ("limits.md", [*kinds.KINDS, *(kind.__name__ for kind in kinds.KINDS.values())]),
        ("dashboard.md", filters.NAMES),
        ("testing.md", testing.__all__),
        ("workers.md", revision.VARIABLES),
    ],
)
def test_page_names_all_there_is(page, names):
    assert names
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text_of(page))] == []


def test_every_public_name_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    errors = [name for name, one in vars(djbus.exceptions).items() if isinstance(one, type)]
    names = [*djbus.__all__, *(set(errors) - {"timedelta", "ImproperlyConfigured"})]

    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []
