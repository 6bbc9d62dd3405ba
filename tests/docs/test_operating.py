"""The examples of the pages on alerts, finding jobs and options from settings run."""

import sys
import types

import pytest
from django.contrib import admin
from django.contrib.auth.models import User

from djbus import testing
from djbus.runtime.process import terminal
from djbus.tasks import registry
from tests.docs.pages import DOCS, blocks
from tests.project.tasks import fail, noop
from tests.support.jobs import row


@pytest.fixture
def examples(db, monkeypatch):
    module = types.ModuleType("examples_of_operating")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def run(name):
        exec("\n".join(blocks(DOCS / name)), vars(module))
        return module

    yield run
    for task in registry.declared():
        if task.func.__module__ == module.__name__:
            registry.forget(task)


def test_job_gets_the_default_of_its_queue(examples, settings):
    settings.DJBUS = examples("task-options.md").DJBUS

    assert row(noop.using(queue_name="mail").enqueue()).max_attempts == 12


def test_search_finds_the_receipt_and_the_admin_passes_its_checks(examples):
    page = examples("finding.md")

    assert page.result.args == [17]
    assert page.OrderAdmin(User, admin.site).check() == []


def test_death_links_to_the_site_and_is_not_worth_telling(examples, settings, capsys):
    page = examples("alerts.md")
    settings.DJBUS = page.DJBUS
    fail.using(max_attempts=1).enqueue("receipt")
    testing.drain(raise_errors=False)
    [alert] = testing.alerts()
    page.tell(alert)

    assert alert.url.startswith("https://shop.example.com/")
    assert capsys.readouterr().out == ""


def test_printed_line_reaches_a_file_at_once(tmp_path, monkeypatch):
    path = tmp_path / "stdout"
    with path.open("w") as stdout:
        monkeypatch.setattr(sys, "__stdout__", stdout)
        terminal.flush_each_line()
        print("Sent a receipt", file=stdout)

        assert path.read_text() == "Sent a receipt\n"
