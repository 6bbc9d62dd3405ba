import time
import zlib
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.utils.module_loading import import_string

from benchmarks import work
from benchmarks.ledger import record

KEYS = 1000

task = import_string(settings.TASK_DECORATOR)


def key_of(number: int) -> str:
    """Scattered, as the jobs of many customers are, so that some neighbours share a key."""
    return str(zlib.crc32(str(number).encode()) % KEYS)


def one_for_each_key(function: Callable[[int], None]) -> Any:
    """Declares a task with the backend's own concurrency control, if it has one."""
    if "djbus" in settings.INSTALLED_APPS:
        return task(function, concurrency=import_string("djbus.Concurrency")(1, key_of))
    if "dj_queue" in settings.INSTALLED_APPS:
        return task(import_string("dj_queue.api.concurrency")(key=key_of, limit=1)(function))
    return None


def at_its_own_rate(function: Callable[[int], None]) -> Any:
    if "djbus" not in settings.INSTALLED_APPS:
        return None
    return task(function, rate_limit=import_string("djbus.RateLimit")(1, key="{number}"))


def in_order(function: Callable[[int], None]) -> Any:
    return task(function, ordered=True) if "djbus" in settings.INSTALLED_APPS else None


@task
def noop(number: int) -> None:
    record(number)


@task
def orm(number: int) -> None:
    work.orm(number)


@task
def wait(number: int) -> None:
    work.wait(number)


@task
def fifth_of_a_second(number: int) -> None:
    record(number)
    time.sleep(0.2)


@task
def one_minute(number: int) -> None:
    record(number)
    time.sleep(60)


@one_for_each_key
def keyed(number: int) -> None:
    record(number)


@at_its_own_rate
def rated(number: int) -> None:
    record(number)


@in_order
def ordered(number: int) -> None:
    record(number)


@task
def gather(number: int) -> None:
    """Comes after all the jobs with a lower number."""
    results = import_string("djbus.current_job")().results()
    if sum(1 for _ in results) == number:
        record(number)


if "djbus" in settings.INSTALLED_APPS:
    from benchmarks.project.djbus_chunks import *  # noqa: F403
    from benchmarks.project.djbus_shares import *  # noqa: F403
    from benchmarks.project.djbus_steps import *  # noqa: F403

if getattr(settings, "WITH_CELERY", False):
    from benchmarks.project.djbus_celery import app  # noqa: F401
