"""Tasks that leave things behind, and tasks that look for them."""

import asyncio
import multiprocessing
import os
import weakref
from contextvars import ContextVar

from asgiref.local import Local
from asgiref.sync import sync_to_async
from django.core.cache import caches
from django.db import connection, connections
from django.urls import get_script_prefix, get_urlconf, set_script_prefix, set_urlconf
from django.utils import timezone, translation

import djbus

tenant, local = ContextVar("tenant", default=None), Local()
ballast = weakref.WeakSet()


def sentry_scope():
    import sentry_sdk

    return sentry_sdk.get_isolation_scope()


@djbus.task(max_attempts=1)
def litter():
    translation.activate("de")
    timezone.activate("Asia/Tokyo")
    set_script_prefix("/mess/")
    set_urlconf("mess")
    tenant.set("mess")
    local.tenant = "mess"
    sentry_scope().set_tag("tenant", "mess")
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    loop.close()


def has_event_loop():
    try:
        return bool(asyncio.get_event_loop())
    except RuntimeError:
        return False


@djbus.task(max_attempts=1)
def look():
    return {
        "loop": has_event_loop(),
        "django": [translation.get_language(), timezone.get_current_timezone_name()],
        "urls": [get_script_prefix(), get_urlconf()],
        "tenant": [tenant.get(), getattr(local, "tenant", None)],
        "sentry": sentry_scope()._tags,
    }


@djbus.task(max_attempts=1)
async def litter_async():
    await sync_to_async(litter.func)()


@djbus.task(max_attempts=1)
async def look_async():
    return await sync_to_async(look.func)()


@djbus.task(max_attempts=1)
def cache_identity():
    caches["default"].uses = getattr(caches["default"], "uses", 0) + 1
    return caches["default"].uses


def backend(_=None):
    with connection.cursor() as cursor:
        return cursor.execute("SELECT pg_backend_pid()").fetchone()[0]


@djbus.task(max_attempts=1)
def fork(query_first):
    before = backend() if query_first else None
    if (pid := os.fork()) == 0:
        connections.close_all()
        os._exit(0)
    os.waitpid(pid, 0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        children = pool.map(backend, range(8))
    return before, backend(), children


def session_name():
    with connection.cursor() as cursor:
        return cursor.execute("SHOW application_name").fetchone()[0]


@djbus.task(max_attempts=1)
def session_names_across_a_fork():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return session_name(), pool.apply(session_name)


class Ballast:
    pass


def fail_holding_ballast():
    ballast.add(held := Ballast())
    raise ValueError(type(held).__name__)


@djbus.task(max_attempts=1)
def fail():
    try:
        fail_holding_ballast()
    except ValueError as error:
        raise RuntimeError from error


@djbus.task(max_attempts=1)
async def fail_async():
    fail_holding_ballast()


@djbus.task
def count_ballast():
    return len(ballast)


@djbus.task(max_attempts=1)
def query_slowly():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(600)")
