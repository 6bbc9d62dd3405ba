"""A smoke run of the soak. `docs/soak.md` has the method."""

import os
import re
import signal
import sys
from contextlib import suppress
from subprocess import TimeoutExpired

import pytest

from benchmarks.soak.fleet import ROOT
from benchmarks.soak.kinds import KINDS
from tests.support.commands import Command

# The soak gives up by itself well before this, and says what it waited for.
LONGEST = 600


@pytest.fixture
def soak(tmp_path):
    commands = []

    def run(*arguments):
        argv = [sys.executable, "-m", "benchmarks.soak", "--seed", "1", *arguments]
        commands.append(command := Command(argv, cwd=ROOT, env=os.environ, files=tmp_path / "soak"))
        command.wait(LONGEST)
        return command

    yield run
    for command in commands:
        if command.status is None:
            # Its hosts are in groups of their own, so it must have the chance to end them.
            command.signal(signal.SIGTERM)
            with suppress(TimeoutExpired):
                command.wait()
        command.kill()
        print(command.transcript())


def counts(command, title):
    """The first and the last column of one of its tables."""
    [table] = re.findall(rf"## {title}\n\n(.*?)\n\n", command.output, re.DOTALL)
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]
    return {row[0]: int(row[-1].replace(",", "")) for row in rows}


def test_every_kind_of_job_keeps_its_promises_through_faults(soak):
    command = soak("--jobs", "500", "--faults", "kill-worker", "Stop_Host", "fail-over")

    assert command.status == 0
    assert set(counts(command, "Rules").values()) == {0}
    assert set(counts(command, "Jobs")) == set(KINDS)
    assert set(counts(command, "Faults")) == {"kill-worker", "stop-host", "fail-over"}
    assert len(counts(command, "Kills")) == 1
    assert counts(command, "Totals")["jobs that ended"] >= 500


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--jobs", "0"], "0 is less than 1"),
        (["--lease", "nan"], "nan is not from 1 to 20"),
        (["--faults", "flood"], "invalid choice: 'flood'"),
    ],
)
def test_bad_argument_is_refused(soak, arguments, error):
    command = soak(*arguments)

    assert command.status == 2
    assert error in command.log
