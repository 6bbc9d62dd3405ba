"""Whatever a task returns or raises, its job ends with a readable reason."""

import asyncio

import pytest

import djbus
from djbus.models import DeadJob, FailedEvent
from tests.project.models import Note
from tests.tasks import framework
from tests.tasks.samples import echo, notes, run
from tests.tasks.unstorable import VALUES

pytestmark = pytest.mark.django_db


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")

    __repr__ = __str__


class Falsy(Exception):
    def __len__(self):
        return 0


class Secretive(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


def own_cause():
    error = ValueError("circular")
    error.__cause__ = error
    return error


class Bottomless:
    def __str__(self):
        return str(self)


ERRORS = {
    "NUL": (lambda: ValueError("a\0b"), r"a\x00b"),
    "surrogate": (lambda: ValueError("a\udc80b"), r"a\udc80b"),
    "2 MB": (lambda: ValueError("start" + "x" * 2_000_000 + "end"), "xend"),
    "model": (lambda: ValueError(Note(text="a note")), "a note"),
    "deep": (lambda: ValueError(Bottomless()), "RecursionError"),
    "SystemExit": (lambda: SystemExit(3), "3"),
    "GeneratorExit": (lambda: GeneratorExit("closed"), "closed"),
    "cancelled": (lambda: asyncio.CancelledError("stopped"), "stopped"),
    "StopIteration": (lambda: StopIteration("dry"), "dry"),
    "failing __str__": (Unprintable, "__str__"),
    "falsy": (lambda: Falsy("empty"), "empty"),
    "failing __getattr__": (lambda: Secretive("hidden"), "hidden"),
    "own cause": (own_cause, "circular"),
    "group": (lambda: ExceptionGroup("several", [KeyError("\0")]), "several"),
}


@djbus.task
def give(name):
    Note.objects.create(text="ran")
    return VALUES[name][0]()


@framework.task
def plain_give(name):
    return give.call(name)


@djbus.task(max_attempts=2)
def throw(name):
    raise ERRORS[name][0]()


@djbus.task(max_attempts=1)
def recurse():
    recurse.call()


@pytest.mark.parametrize("name", VALUES)
def test_unstorable_result_ends_the_job_without_a_rerun(name):
    result, neighbour = give.enqueue(name), echo.enqueue(1)

    assert run(result, scheduled=True).status == "FAILED"
    assert DeadJob.objects.filter(message__regex=f"its result.*({VALUES[name][1]})").exists()
    assert (notes(), run(neighbour).return_value) == (["ran"], 1)


def test_djangos_task_is_not_rerun_for_its_result_either():
    result = run(plain_give.enqueue("another class"), scheduled=True)

    assert (result.status, notes()) == ("FAILED", ["ran"])
    assert issubclass(result.errors[0].exception_class, TypeError)


@pytest.mark.parametrize("name", ERRORS)
def test_any_error_is_recorded_readably(name):
    make, words = ERRORS[name]
    result, neighbour = throw.enqueue(name), echo.enqueue(1)

    assert run(result, scheduled=True).status == "FAILED"
    assert [error.exception_class for error in result.errors] == [type(make())] * 2
    assert words in DeadJob.objects.get().message
    assert "in throw\n" in result.errors[0].traceback
    assert len(result.errors[0].traceback) < 50_000
    assert run(neighbour).return_value == 1


def test_endless_recursion_is_an_ordinary_failure():
    run(recurse.enqueue())

    assert FailedEvent.objects.get().error_class == "builtins.RecursionError"
