"""`step` and `atomic_step`: running a function once for a job."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.db import transaction

from djbus.db.caller import Caller
from djbus.steps import other_databases
from djbus.steps.log import Entry, StepLog, pack, recoverable
from djbus.store.steps import Record

_REMEDY = "Use step(), and let the function bear running twice."


def run(log: StepLog, entry: Entry, call: Callable[[], Any]) -> Any:
    log.begin(entry)
    began = time.monotonic()
    try:
        with log.running(entry), recoverable():
            value = settled(call())
        text, value = pack(entry.identity.name, value)
    except Exception as error:
        log.record_failure(entry, began, error)
        raise
    log.record(entry, began, Record("done", text))
    return value


def run_atomic(log: StepLog, entry: Entry, call: Callable[[], Any]) -> Any:
    log.begin(entry)
    began, caller = time.monotonic(), Caller()
    has_committed: list[bool] = []
    try:
        with log.running(entry), transaction.atomic(caller.alias):
            caller.connection.on_commit(lambda: has_committed.append(True))
            with other_databases.read_only(entry.identity.name, caller.alias, _REMEDY):
                value = settled(call())
            text, value = pack(entry.identity.name, value)
            log.record_inside(caller, entry, began, record := Record("done", text))
    except Exception as error:
        if has_committed:
            # An `on_commit` hook has raised. The step is done, and a retry goes on from it.
            log.committed(entry, record)
            raise
        if log.record_failure(entry, began, error) != "done":
            raise
    log.committed(entry, record)
    return value


async def run_async(log: StepLog, entry: Entry, call: Callable[[], Awaitable[Any]]) -> Any:
    if log.has_failures:
        await sync_to_async(log.begin)(entry)
    else:
        log.begin(entry)
    began = time.monotonic()
    try:
        with log.running(entry):
            value = await call()
        text, value = pack(entry.identity.name, value)
    except Exception as error:
        await sync_to_async(log.record_failure)(entry, began, error)
        raise
    # The work is done, so a sibling's failure in a task group must not cancel its record.
    await asyncio.shield(sync_to_async(log.record)(entry, began, Record("done", text)))
    return value


def settled(value: Any) -> Any:
    """An async function gives a coroutine, whose work is yet to be done."""
    return async_to_sync(_awaited)(value) if inspect.isawaitable(value) else value


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work
