"""Which failures are put down to a stop signal that reached a job's subprocess."""

import subprocess
from contextvars import Context
from types import SimpleNamespace

import pytest

from djbus import Retry
from djbus.tasks.execution import subprocesses
from djbus.tasks.execution.current_job import running, stop_flags


@pytest.fixture
def flags(monkeypatch):
    monkeypatch.setattr(subprocesses, "parents", set())
    monkeypatch.setattr(stop_flags, "current", SimpleNamespace(stopping=False))
    return stop_flags.current


def start_subprocess(job):
    context = Context()
    context.run(running.set, job)
    context.run(subprocesses._note_start)


def was_cut_off(job, error):
    return Context().run(subprocesses.was_cut_off, job, error)


def test_subprocess_that_started_after_the_signal_or_a_retry_excuses_no_failure(flags):
    early, late = (SimpleNamespace(id=number, members=None) for number in (1, 2))
    start_subprocess(early)
    flags.stopping = True
    start_subprocess(late)

    assert was_cut_off(early, ValueError())
    assert not was_cut_off(late, ValueError())
    assert not was_cut_off(early, Retry())


@pytest.mark.parametrize("error", [ValueError(), subprocess.CalledProcessError(255, "ssh")])
def test_failed_items_of_a_chunk_wait_for_the_signal_only_once(flags, monkeypatch, error):
    slept = []
    monkeypatch.setattr(subprocesses, "sleep", slept.append)
    monkeypatch.setattr(subprocesses, "monotonic", lambda: 1 + sum(slept))
    items = [SimpleNamespace(id=number) for number in range(100)]
    start_subprocess(SimpleNamespace(members=items))

    assert not Context().run(lambda: any(subprocesses.was_cut_off(one, error) for one in items))
    assert 0 < sum(slept) < 1
