"""How `djbus.task` and `using` read their options."""

import functools
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.db import models

import djbus
from djbus import Backoff, testing
from djbus.models import Job
from tests.tasks.samples import async_echo, echo, note, notes, run

pytestmark = pytest.mark.django_db


class Queue(models.TextChoices):
    MAIL = "mail"


class Urgency(models.IntegerChoices):
    HIGH = 50


class Errors:
    class Nested(Exception):
        pass


def passing_on(func):
    @functools.wraps(func)
    def wrapper(*args, **kwargs):
        return func(*args, **kwargs)

    return wrapper


def supplying_first(func):
    @functools.wraps(func)
    def wrapper(number):
        return func("supplied", number)

    return wrapper


@djbus.task(queue_name="mail", priority=10, max_attempts=8, backoff=3, retry_on=OSError, keep=60)
def receipt(order_id, /, shop_id, *, copy=False):
    pass


@djbus.task()
def anything(*args, **kwargs):
    return args, kwargs


@djbus.task
@passing_on
def wrapped(number):
    return number


@djbus.task
@supplying_first
def supplied(first, number):
    return first, number


def test_using_changes_only_what_it_names_and_only_in_the_copy():
    changed = receipt.using(max_attempts=1, priority=None).using(queue_name="slow")

    assert isinstance(changed, djbus.Task)
    assert changed == receipt.using(queue_name="slow", max_attempts=1)
    assert changed.using(queue_name="mail", max_attempts=8) == receipt
    assert (receipt.queue_name, receipt.max_attempts, changed.priority) == ("mail", 8, 10)


@pytest.mark.parametrize(
    "options",
    [
        {"max_attempts": 1},
        {"backoff": Backoff(1, 2, 0.5)},
        {"backoff": 0},
        {"retry_on": [KeyError, Errors.Nested]},
        {"retry_on": ()},
        {"retry_on": "builtins.KeyError"},
        {"discard_on": [Errors.Nested, "django.contrib.auth.models.User.DoesNotExist"]},
        {"atomic": True},
        {"keep": 0},
        {"labels": {"shop": "{shop_id}"}},
        {"delay": 0.25},
        {"priority": 0, "queue_name": "default"},
        {"priority": Urgency.HIGH, "queue_name": Queue.MAIL},
    ],
    ids=str,
)
def test_stored_job_remembers_what_using_changed(options):
    task = receipt.using(**options)

    assert receipt.get_result(task.enqueue(1, 2).id).task == task


@pytest.mark.parametrize("option", ["delay", "keep", "backoff"])
@pytest.mark.parametrize("spelling", [90.0, "90", Decimal(90), timedelta(minutes=1.5)])
def test_duration_has_several_spellings(option, spelling):
    assert echo.using(**{option: spelling}) == echo.using(**{option: 90})


@pytest.mark.parametrize(
    ("option", "wrong"),
    [
        *[("max_attempts", wrong) for wrong in (0, -1, 1.5, True, "many", 10**5000)],
        *[("backoff", wrong) for wrong in (-1, "soon", [1, 2], float("inf"), Backoff)],
        *[("retry_on", wrong) for wrong in ("print", OSError(), (OSError, int))],
        *[("discard_on", wrong) for wrong in ("a, b.C", True, ["builtins.OSError", None])],
        *[("keep", wrong) for wrong in (-1, True, float("nan"), timedelta.max)],
        *[("labels", wrong) for wrong in ("shop", ["shop"], {"": "x"}, {1: "x"})],
        ("atomic", "perhaps"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_wrong_value_is_refused_naming_the_option_and_the_task(option, wrong):
    with pytest.raises(djbus.BusError, match=f"{option} of .*echo.* must be"):
        echo.using(**{option: wrong})
    with pytest.raises(ValueError, match=f"{option} of .*echo.* must be"):
        djbus.task(**{option: wrong})(echo.func)


def test_misspelt_option_is_answered_with_the_nearest():
    with pytest.raises(TypeError, match=r"'max_attemps'.*Did you mean 'max_attempts'"):
        djbus.task(max_attemps=1)(echo.func)
    with pytest.raises(TypeError, match=r"'queue'.*Did you mean 'queue_name'"):
        echo.using(queue="mail")


def test_option_in_the_wrong_place_is_told_where_it_belongs():
    with pytest.raises(TypeError, match=r"\.using\(delay="):
        djbus.task(delay=1)(echo.func)
    with pytest.raises(TypeError, match="on the decorator"):
        echo.using(aliases=["old.path"])


def test_async_task_cannot_be_atomic():
    with pytest.raises(ValueError, match=r"async.*atomic"):
        async_echo.using(atomic=True)


def test_retry_on_for_one_job_must_be_importable():
    class Local(Exception):
        pass

    with pytest.raises(ValueError, match=r"retry_on.*Local"):
        echo.using(retry_on=Local).enqueue()


def test_delay_and_run_after_replace_each_other_but_do_not_combine():
    later = datetime(2200, 1, 1, tzinfo=UTC)

    assert echo.using(run_after=later).using(delay=5) == echo.using(delay=5)
    assert echo.using(delay=5).using(run_after=later) == echo.using(run_after=later)
    with pytest.raises(ValueError, match="not both"):
        echo.using(run_after=later, delay=5)


@pytest.mark.parametrize("when", [{"delay": -1}, {"run_after": datetime.min.replace(tzinfo=UTC)}])
def test_time_in_the_past_means_now(when):
    assert run(echo.using(**when).enqueue()).status == "SUCCESSFUL"


def test_latest_possible_time_can_be_stored_and_read():
    result = echo.using(run_after=datetime.max.replace(tzinfo=UTC)).enqueue()

    assert run(result) == echo.get_result(result.id)
    assert Job.objects.get().run_at.year == 9999


def test_higher_priority_runs_first_and_then_the_oldest_across_queues():
    for text, priority in [("low", -100), ("b", 0), ("a", 0), ("high", 100), ("c", 0)]:
        note.using(priority=priority, queue_name=text).enqueue(text)
    testing.drain()

    assert notes() == ["high", "b", "a", "c", "low"]


@pytest.mark.parametrize(
    ("task", "args", "kwargs", "complaint"),
    [
        (receipt, (1,), {}, "missing.*'shop_id'"),
        (receipt, (1, 2, 3), {}, "too many"),
        (receipt, (1, 2), {"shop_id": 2}, "multiple.*'shop_id'"),
        (receipt, (1, 2), {"cpy": 2}, "unexpected.*'cpy'"),
        (wrapped, (), {}, "missing.*'number'"),
    ],
)
def test_arguments_are_checked_against_the_signature(task, args, kwargs, complaint):
    with pytest.raises(TypeError, match=f"{task.name}.*{complaint}"):
        task.enqueue(*args, **kwargs)

    assert not Job.objects.exists()


def test_decorator_may_supply_an_argument():
    assert run(supplied.enqueue(1)).return_value == ("supplied", 1)


def test_no_keyword_is_reserved():
    kwargs = dict.fromkeys(["self", "task", "args", "kwargs", "positional", "__djbus__", "a b"], 1)

    assert run(anything.enqueue(**kwargs)).return_value == ((), kwargs)
    assert run(djbus.job(anything, 1, **kwargs).enqueue()).return_value == ((1,), kwargs)
