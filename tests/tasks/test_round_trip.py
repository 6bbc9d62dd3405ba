"""Arguments and results arrive exactly as they were sent."""

from collections import OrderedDict, deque
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from enum import IntEnum
from types import MappingProxyType
from zoneinfo import ZoneInfo

import pytest
from django.db import models
from django.utils.safestring import mark_safe
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import djbus
from tests.tasks import framework
from tests.tasks.samples import echo, plain_echo, run

pytestmark = pytest.mark.django_db
repeatable = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)

NEW_YORK = ZoneInfo("America/New_York")
ZONES = [None, UTC, NEW_YORK, ZoneInfo("Australia/Lord_Howe"), timezone(-timedelta(minutes=210))]

# Ranges, not categories: those make hypothesis build a table of all Unicode first.
letters = st.integers(1, 0x7F) | st.integers(0x80, 0xD7FF) | st.integers(0xE000, 0x10FFFF)
texts = st.lists(letters.map(chr), max_size=8).map("".join) | st.just("__djbus__")
json_scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(10**60), 10**60),
    st.floats(allow_nan=False, allow_infinity=False),
    texts,
)
typed_scalars = st.one_of(
    json_scalars,
    st.binary(max_size=8),
    st.uuids(),
    st.decimals(),
    st.dates(),
    st.timedeltas(),
    st.times(timezones=st.sampled_from(ZONES)),
    st.datetimes(timezones=st.sampled_from(ZONES)),
)
keys = st.one_of(texts, st.integers(), st.none(), st.uuids(), st.dates(), st.tuples(st.integers()))
json_values = st.recursive(
    json_scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8
)
typed_values = st.recursive(
    typed_scalars,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


class Colour(models.TextChoices):
    RED = "red"


class Size(models.IntegerChoices):
    LARGE = 3


# A repr shows what equality overlooks: types, key order, zones, folds, trailing zeros and -0.0.
@djbus.task
def witness(first, second):
    return [repr([first, second]), first]


@framework.task
def plain_witness(first, second):
    return [repr([first, second]), first]


def assert_arrives_exactly(task, value):
    result = task.enqueue(value, second=value)
    [many] = djbus.enqueue_many([djbus.job(task, value, second=value)])

    assert repr((result.args, result.kwargs)) == repr(([value], {"second": value}))
    for each in (run(result), task.get_result(many)):
        assert repr(each.return_value) == repr([repr([value, value]), value])


@repeatable
@given(typed_values)
@example(datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=NEW_YORK))
@example(datetime(2026, 3, 8, 2, 30, tzinfo=NEW_YORK))
@example({"z": 1, "a": 2, 1: "int", "1": "str", (1, (2,)): ()})
@example([1, 1.0, True, -0.0, 1e22, 2**64, 10**3999, Decimal("1.10"), Decimal("-0E+3")])
@example({"__djbus__": ["uuid", "not one"]})
@example(["line\nbreak\r\u2028", "\\u0000", "%s", "'", bytearray(b"\0")])
def test_djbus_task_keeps_every_type(value):
    assert_arrives_exactly(witness, value)


@repeatable
@given(json_values)
@example({"z": 1, "a": 2, 1: "int", "1": "str"})
@example({"__djbus__": ["uuid", "not one"]})
@example([1, 1.0, True, -0.0, 1e22, 2**64])
def test_djangos_task_keeps_json_values(value):
    assert_arrives_exactly(plain_witness, value)


@pytest.mark.parametrize(
    ("sent", "arrives"), [((1, (2,)), [1, [2]]), ("é".encode(), "é"), (bytearray(b"a"), [97])]
)
def test_djangos_task_normalises_as_django_does(sent, arrives):
    result = run(plain_echo.enqueue(sent))

    assert result.args == [result.return_value] == [arrives]


@pytest.mark.parametrize("task", [echo, plain_echo], ids=["djbus", "django"])
def test_subclass_arrives_as_its_plain_type(task):
    # A worker could not import these two, and Django's task carries no enum.
    colour, size = Colour.RED, Size.LARGE
    if task is echo:
        colour, size = models.TextChoices("Local", {"RED": "red"}).RED, IntEnum("Local", {"L": 3}).L
    sent = [colour, size, mark_safe("<b>"), OrderedDict(a=1), deque([1]), range(2)]
    arrived = run(task.enqueue(MappingProxyType({colour: sent}))).return_value

    assert repr(arrived) == repr({"red": ["red", 3, "<b>", {"a": 1}, [1], [0, 1]]})


def test_value_that_appears_many_times_arrives_many_times():
    row = [(n, str(n)) for n in range(100)]
    table = [row, row, {"deeper": row}]

    assert run(echo.enqueue([table, table])).return_value == [table, table]


def test_later_change_to_an_argument_does_not_reach_the_job():
    items = [1]
    result = echo.enqueue(items)
    items.append(2)

    assert result.args == [run(result).return_value] == [[1]]


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x,), lambda x: {1: x}])
def test_hundred_levels_of_nesting_are_carried(wrap):
    value = 0
    for _ in range(100):
        value = wrap(value)

    assert run(echo.enqueue(value)).return_value == value
