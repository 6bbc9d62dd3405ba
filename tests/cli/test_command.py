"""The command as a whole: its manual, its imports, and a database that is not there."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import load_command_class

import djbus.mcp
from djbus.cli.exits import Exit
from tests.cli.console import bus
from tests.dashboard import rows

DOCS = Path(__file__).parents[2] / "docs"


def below(parser, path=()):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, own in action.choices.items():
                yield (*path, name), own
                yield from below(own, (*path, name))


def test_every_subcommand_flag_and_exit_code_is_documented():
    manual = (DOCS / "cli.md").read_text()
    wanted = {rf"\| {int(code)} \|" for code in Exit}
    for path, parser in below(load_command_class("djbus", "bus").create_parser("manage.py", "bus")):
        assert parser.format_help()
        shown = (one for one in parser._actions if one.help != argparse.SUPPRESS)
        wanted |= {f"`{' '.join(path)}[ `]"}
        wanted |= {rf"{flag}\b" for one in shown for flag in one.option_strings if flag != "-h"}

    assert "`dlq retry[ `]" in wanted
    assert [pattern for pattern in sorted(wanted) if not re.search(pattern, manual)] == []


def test_without_the_sdk_it_says_what_to_install(monkeypatch):
    for name in ("mcp", "mcp.server"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "djbus.mcp.server", raising=False)
    monkeypatch.delattr(djbus.mcp, "server", raising=False)

    assert 'pip install "djbus[mcp]"' in bus("mcp").err


def test_an_unmigrated_database_exits_with_4(site, empty_database):
    command = site(DATABASES={"default": empty_database()}).manage("bus", "status", check=False)

    assert (command.status, command.output) == (4, "")
    assert "manage.py migrate" in command.log


def test_workers_and_web_processes_import_neither_rich_nor_the_sdk(site):
    site().shell("""
        import sys, djbus.urls, djbus.management.commands.runbus, djbus.runtime.main
        assert not {"rich", "mcp"} & set(sys.modules)
        import djbus.management.commands.bus
        assert "mcp" not in sys.modules
    """)


@pytest.mark.django_db(transaction=True)
def test_a_reader_that_leaves_early_changes_no_exit_code(site):
    rows.job("ready")
    project, (reading, writing) = site(), os.pipe()
    os.close(reading)

    with os.fdopen(writing, "w") as pipe:
        ended = subprocess.run(
            [sys.executable, "manage.py", "bus", "status"],
            cwd=project.path,
            env=project.env,
            stdout=pipe,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )

    assert (ended.returncode, ended.stderr) == (3, "CommandError: The bus is stalled.\n")
