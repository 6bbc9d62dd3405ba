"""The soak's tasks. Each records its runs in the ledger, and returns its token and claim number."""

import asyncio
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.db import connection

import djbus
from benchmarks.soak.hostages import Hold
from benchmarks.soak.kinds import KINDS, PER, tick_token
from benchmarks.soak.ledger import Ledger
from djbus.store.claims import Claim
from djbus.tasks.execution.current_job import running

Receipt = list[str | int]

ledger = Ledger(settings.SOAK_FOLDER)


def options(name: str, key: str = "{key}") -> dict[str, Any]:
    kind = KINDS[name]
    chosen = {
        "atomic": kind.atomic,
        "concurrency": kind.slots and djbus.Concurrency(kind.slots, key=key),
        "rate_limit": kind.rate and djbus.RateLimit(kind.rate, per=PER, key=key),
        "ordered": kind.ordered and djbus.Ordered(key),
        "unique": kind.unique and djbus.Unique(key),
    }
    return {option: value for option, value in chosen.items() if value}


@contextmanager
def noted(kind: str, token: str, item: Claim | None = None) -> Iterator[Receipt]:
    claim = item or running.get()
    claimed_at = claim.receipt.claimed_at.timestamp()
    revision, has_returned = settings.DJBUS["REVISION"], False
    where = os.getpid(), None if KINDS[kind].is_async else threading.get_ident()
    ledger.record("started", token, claim.id, claim.number, claimed_at, revision, *where)
    if settings.SOAK_STANDBY:
        # A chunk is as old as its oldest item.
        oldest = min(one.enqueued_at for one in running.get().members or [claim])
        ledger.record("overflowed", token, claimed_at - oldest.timestamp())
    try:
        if KINDS[kind].atomic:
            with connection.cursor() as cursor:
                cursor.execute("INSERT INTO soak_effect VALUES (%s)", [token])
        yield [token, claim.number]
        has_returned = True
    finally:
        ledger.record("ended", claim.id, claim.number, has_returned)


def work(kind: str, token: str, seconds: float = 0, *, fails_once: bool = False) -> Receipt:
    with noted(kind, token) as receipt:
        if seconds:
            time.sleep(seconds)
        if fails_once and djbus.current_job().attempt == 1:
            raise djbus.Retry(delay=0.05)
        return receipt


def run_until_cancelled(kind: str, token: str) -> Receipt:
    """It then returns as if it had succeeded."""
    job = djbus.current_job()
    with noted(kind, token) as receipt:
        for _ in range(500):
            if job.cancelled:
                return receipt
            if job.stopping:
                break
            time.sleep(0.02)
        raise djbus.Snooze(0.1)


@djbus.task
def plain(token: str, key: str = "", seconds: float = 0) -> Receipt:
    return work("plain", token, seconds)


@djbus.task
async def coroutine(token: str, key: str, seconds: float) -> Receipt:
    with noted("coroutine", token) as receipt:
        await asyncio.sleep(seconds)
        return receipt


@djbus.task
def flaky(token: str, key: str, seconds: float) -> Receipt:
    return work("flaky", token, seconds, fails_once=True)


@djbus.task(**options("handler"))
def handler(token: str, key: str, seconds: float) -> Receipt:
    return work("handler", f"{token}/handler")


@djbus.task(on_failure=handler)
def doomed(token: str, key: str, seconds: float) -> None:
    work("doomed", token, seconds)
    raise djbus.Abort("It is meant to die.")


@djbus.task(**options("atomic"))
def atomic(token: str, key: str = "", seconds: float = 0) -> Receipt:
    return work("atomic", token, seconds, fails_once=token.endswith("7"))


@djbus.task(**options("parent"))
def parent(token: str, key: str, seconds: float) -> Receipt:
    plain.enqueue(f"{token}/child")
    return work("parent", token, seconds, fails_once=token.endswith("7"))


@djbus.task(**options("concurrent"))
def concurrent(token: str, key: str, seconds: float) -> Receipt:
    return work("concurrent", token, seconds)


@djbus.task(**options("rated"))
def rated(token: str, key: str, seconds: float) -> Receipt:
    return work("rated", token, seconds)


@djbus.task(**options("crowded"))
def crowded(token: str, key: str, seconds: float) -> Receipt:
    return work("crowded", token, seconds)


@djbus.task(**options("unique"))
def unique(token: str, key: str, seconds: float) -> Receipt:
    return work("unique", token, seconds)


@djbus.task(**options("ordered"))
def ordered(token: str, key: str, seconds: float) -> Receipt:
    return work("ordered", token, seconds, fails_once=token.endswith("7"))


@djbus.task(fair=djbus.Fair("{key}", weight=lambda key: 1 + len(key) % 2))
def shared(token: str, key: str, seconds: float) -> Receipt:
    return work("shared", token, seconds, fails_once=token.endswith("7"))


@djbus.task(**options("shared_concurrent"), fair="{key}")
def shared_concurrent(token: str, key: str, seconds: float) -> Receipt:
    return work("shared_concurrent", token, seconds)


@djbus.task(**options("shared_ordered"), fair="{key}")
def shared_ordered(token: str, key: str, seconds: float) -> Receipt:
    return work("shared_ordered", token, seconds, fails_once=token.endswith("7"))


@djbus.task(**options("overdue"), timeout=0.2)
def overdue(token: str, key: str, seconds: float) -> Receipt:
    with noted("overdue", token) as receipt:
        if djbus.current_job().attempt == 1:
            # It counts steps, since a clock would run on while its process is stopped.
            for _ in range(1000):
                time.sleep(0.01)
            ledger.record("overran", running.get().id, running.get().number)
        return receipt


@djbus.task(**options("stopped"))
def stopped(token: str) -> Receipt:
    return run_until_cancelled("stopped", token)


@djbus.task
def withdrawn(token: str) -> Receipt:
    return work("withdrawn", token)


@djbus.task(**options("hostage"), priority=100)
def hostage(token: str, key: str, seconds: float) -> Receipt:
    with noted("hostage", token) as receipt:
        claim = running.get()
        Hold(settings.SOAK_FOLDER, token).stay(claim.id, claim.number)
        return receipt


@djbus.task(**options("tick"))
def tick(key: str) -> Receipt:
    return work("tick", tick_token(key, djbus.current_job().tick.timestamp()))


@djbus.task(**options("deploy"), priority=100)
def deploy(token: str) -> Receipt:
    return work("deploy", token)


# These differ from the above only in how they are enqueued.
member = dependant = spare = plain
paused = shared
callback = atomic
