"""From Python 3.14, an annotation may name what only a type checker imports."""

import sys

import pytest

import djbus
from djbus import testing

if sys.version_info < (3, 14):
    pytest.skip("Annotations are evaluated at once.", allow_module_level=True)

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any as Unknown

seen = []


def shop_of(shop: Unknown) -> Unknown:
    return shop


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args: Unknown, **kwargs: Unknown) -> Unknown:
        return function(*args, **kwargs)

    return wrapper


@djbus.task(
    takes_context=True,
    concurrency=djbus.Concurrency(1, key=shop_of),
    unique=djbus.Unique(shop_of),
)
@passing_on
def restock(context: Unknown, shop: Unknown, password: Unknown = None) -> Unknown:
    djbus.publish("annotated.restocked", shop)


@djbus.subscribe("annotated.restocked")
def on_restocked(event: Unknown) -> Unknown:
    seen.append(event.payload)


class Middleware:
    def on_enqueue(self, job: Unknown) -> Unknown:
        job.labels["by"] = "middleware"

    def around_run(self, job: Unknown) -> Unknown:
        seen.append(job.labels["by"])
        yield


def test_keys_tasks_subscribers_and_middleware_may_be_so_annotated(db, settings):
    settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.Middleware"]}

    assert [restock.enqueue(7, "secret").duplicate for _ in range(2)] == [False, True]
    testing.drain()

    assert seen == ["middleware", "middleware", 7]
