"""Dataclasses, enums, sets, paths and registered types arrive as themselves."""

import json
import sys
import types
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from django.db import models

import djbus
from djbus import testing
from djbus.exceptions import InvalidOption, PayloadError
from djbus.models import DeadJob, Job
from djbus.tasks import registry
from djbus.tasks.serialization import registered
from tests.docs.pages import DOCS, blocks
from tests.project.models import Note
from tests.tasks.framework import DUMMY, IMMEDIATE
from tests.tasks.samples import async_echo, echo, plain_echo, run
from tests.tasks.shapes import Access, Account, Colour, Level, Login, Parcel, Price, Size

pytestmark = pytest.mark.django_db
SHAPES = "tests.tasks.shapes"
VALUES = [
    Parcel(Size.BIG, Parcel(Size.SMALL, {Colour.RED: Level.HIGH}), frozenset("a")),
    Price(2, 10),
    Price.Tax(19),
    [Access.READ | Access.WRITE, Access(0), Access(9)],
    [set(), {Parcel(Size.BIG)}, {frozenset([(1, 2)]): 1}],
    [Path("/tmp/a b"), PurePosixPath("a"), PureWindowsPath("C:/a")],
    [Account(size=Size.BIG, token="t"), Fraction(1, 3)],
]


class Keyword(models.TextChoices):
    VALUE = "value"


@djbus.task(unique=djbus.Unique(), labels={"size": "{parcel.size}", "tags": "{parcel.tags}"})
def pack(parcel):
    pass


def enqueue_stored(kind, data):
    result = echo.enqueue()
    Job.objects.filter(id=result.id).update(payload=json.dumps([[{"__djbus__": [kind, data]}], {}]))
    return run(echo.get_result(result.id))


@pytest.mark.parametrize("task", [echo, async_echo])
@pytest.mark.parametrize("backend", ["djbus.Backend", IMMEDIATE])
def test_values_arrive_and_return_as_themselves(settings, task, backend):
    settings.TASKS = {"default": {"BACKEND": backend}}
    result = task.enqueue(VALUES)
    assert repr(result.args) == repr([VALUES])

    returned = (result if backend == IMMEDIATE else run(result)).return_value
    assert repr(returned) == repr(VALUES)
    assert vars(returned[1]) == {"amount": 20, "doubled": 40, "note": "set by hand"}


def test_choice_may_be_a_keyword():
    assert run(echo.enqueue(**{Keyword.VALUE: 1})).return_value == 1


def test_examples_of_the_manual_run(monkeypatch):
    page = types.ModuleType("examples_of_arguments")
    monkeypatch.setitem(sys.modules, page.__name__, page)
    monkeypatch.setattr(registered, "_by_name", {})
    monkeypatch.setattr(registered, "by_class", {})
    for block in blocks(DOCS / "arguments.md"):
        exec(block, vars(page))
    page.on_paid(Note.objects.create())

    assert Job.objects.get().labels == {"size": "BIG"}
    assert run(echo.enqueue(Fraction(1, 3))).return_value == Fraction(1, 3)
    assert not Job.objects.exists()
    registry.forget(page.ship)


def test_dummy_backend_keeps_them(settings):
    settings.TASKS = {"default": {"BACKEND": DUMMY}}
    echo.enqueue(VALUES)

    assert repr(echo.get_backend().results[-1].args) == repr([VALUES])


def test_refusals_name_the_value():
    @dataclass
    class Local:
        pass

    endless = Login("a", "b")
    endless.user = endless
    for value, words in [
        (Local(), "is a Local, which a worker could not import"),
        (Parcel(Size.BIG, 1j), r"\['content'\] is of type complex"),
        (endless, "contains itself"),
    ]:
        with pytest.raises(PayloadError, match=f"argument 'value'.*{words}"):
            echo.enqueue(value)
    for value in (Parcel(Size.BIG), Size.BIG, {1}, Path("a"), Fraction(1)):
        with pytest.raises(PayloadError, match=r"djbus\.task can"):
            plain_echo.enqueue(value)
    for kind, name in ((Local, "account"), (dict, "dict"), (Local, ""), (Local(), "local")):
        with pytest.raises(InvalidOption):
            djbus.register_type(kind, name=name, dump=str, load=str)


def test_keys_and_labels_do_not_depend_on_the_order_of_a_set():
    # These collide in a small set, which so keeps them in the order of their insertion.
    first, second = (pack.enqueue(Parcel(Size.BIG, tags=frozenset(n))) for n in ([8, 0], [0, 8]))

    assert second.id == first.id != pack.enqueue(Parcel(Size.SMALL)).id
    assert Job.objects.get(id=first.id).labels == {"size": "Size.BIG", "tags": "{0, 8}"}


def test_choice_keeps_the_unique_key_of_its_value():
    unique = echo.using(unique=djbus.Unique())

    assert unique.enqueue("red").id == unique.enqueue(Colour.RED).id


def test_fields_and_members_may_change_between_deploys():
    size = {"__djbus__": ["enum", [f"{SHAPES}:Size", "BIG"]]}
    parcel = enqueue_stored("dataclass", [f"{SHAPES}:Parcel", {"size": size, "removed": 1}])
    renamed = enqueue_stored("enum", [f"{SHAPES}:Colour", "CRIMSON", "red"])
    assert enqueue_stored("dataclass", [f"{SHAPES}:Square", {"side": 3}]).return_value.area == 9

    assert (parcel.return_value, renamed.return_value) == (Parcel(Size.BIG), Colour.RED)


def test_code_without_the_class_gets_the_value_of_a_plain_member():
    result = echo.enqueue([Colour.RED, Level.HIGH])
    Job.objects.update(payload=Job.objects.get().payload.replace(SHAPES, "other_project.models"))

    assert repr(run(result).return_value) == "['red', 3]"


@pytest.mark.parametrize(
    ("kind", "data", "words"),
    [
        ("dataclass", [f"{SHAPES}:Newer", {}], "Newer does not exist in this code"),
        ("dataclass", ["newer.shapes:Parcel", {}], "cannot be imported"),
        ("dataclass", [f"{SHAPES}:Parcel", {}], "needs 'size'"),
        ("dataclass", [f"{SHAPES}:Account", {}], "is not a dataclass"),
        ("dataclass", ["os:getcwd", {}], "does not exist"),
        ("dataclass", ["unittest.__main__:main", {}], "not in a module"),
        ("enum", ["builtins:str", "A"], "is not an enum"),
        ("enum", [f"{SHAPES}:Size", "HUGE"], "has no member HUGE"),
        ("registered", ["newer", 1], "'newer' is not registered"),
        ("model", ["project.Newer", {"id": 1}, "default"], "project.Newer does not exist"),
        ("model", ["project.Note", {"id": 1}, "newer"], "not in DATABASES"),
    ],
)
def test_job_waits_for_code_that_has_its_class(kind, data, words):
    result = enqueue_stored(kind, data)
    reason = djbus.why(result)

    assert (reason.code, result.attempts, len(result.args)) == ("unknown_task", 0, 1)
    assert words in str(reason)
    assert "unittest.__main__" not in sys.modules


def test_job_dies_after_an_hour_without_its_class():
    result = enqueue_stored("registered", ["newer", 1])
    testing.advance("61m")

    assert "'newer' is not registered" in str(djbus.why(run(result)))
    assert DeadJob.objects.get().cause == "unknown_task"
