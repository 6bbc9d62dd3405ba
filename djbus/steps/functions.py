"""`step` and `atomic_step`: running a function once for a job."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.db import transaction

from djbus import conf
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.db.commits import CommitFlag
from djbus.exceptions import InvalidOption, UnstorableStep
from djbus.steps import other_databases
from djbus.steps.log import Entry, StepLog, unpack
from djbus.steps.transactions import recoverable
from djbus.store.steps import Record
from djbus.tasks.serialization import codec, objects

_REMEDY = "Use step(), and let the function bear running twice."


def run(log: StepLog, entry: Entry, call: Callable[[], Any]) -> Any:
    log.begin(entry)
    began = time.monotonic()
    try:
        with log.running(entry), recoverable():
            value = settled(call())
        text = pack(entry.identity.name, value)
    except Exception as error:
        log.record_failure(entry, began, error)
        raise
    log.record(entry, began, Record("done", text))
    return unpack(text)


def run_atomic(log: StepLog, entry: Entry, call: Callable[[], Any]) -> Any:
    log.begin(entry)
    began, caller, flag = time.monotonic(), Caller(), CommitFlag()
    try:
        with log.running(entry), transaction.atomic(caller.alias):
            flag.watch(caller.connection)
            with other_databases.read_only(entry.identity.name, caller.alias, _REMEDY):
                value = settled(call())
            text = pack(entry.identity.name, value)
            log.record_inside(caller, entry, began, record := Record("done", text))
    except Exception as error:
        if flag.is_committed:
            # An `on_commit` hook has raised. The step is done, and a retry goes on from it.
            log.committed(entry, record)
            raise
        if log.record_failure(entry, began, error) != "done":
            raise
    log.committed(entry, record)
    return unpack(text)


async def run_async(log: StepLog, entry: Entry, call: Callable[[], Any]) -> Any:
    if log.has_failures:
        await sync_to_async(log.begin)(entry)
    else:
        log.begin(entry)
    began = time.monotonic()
    try:
        with log.running(entry):
            value = await awaited(call)
        text = pack(entry.identity.name, value)
    except Exception as error:
        await sync_to_async(log.record_failure)(entry, began, error)
        raise
    # The work is done, so a sibling's failure in a task group must not cancel its record.
    await asyncio.shield(sync_to_async(log.record)(entry, began, Record("done", text)))
    return await sync_to_async(unpack)(text) if objects.has_any(text) else unpack(text)


def pack(name: str, value: object) -> str | None:
    if value is None:
        return None
    try:
        return codec.encode(value, True, conf.current().max_payload, enums=True)
    except codec.Refusal as refusal:
        raise UnstorableStep(f"The step {name!r} ran, but its result{refusal.explain()}.") from None


def require_function(name: object, function: object) -> None:
    if not callable(function):
        raise InvalidOption(
            f"The step {values.brief(name)} takes a function and then its arguments, not "
            f"{type(function).__name__}. Pass `charge, order_id`, not `charge(order_id)`."
        )


async def awaited(call: Callable[[], Any]) -> Any:
    """A sync function runs on a thread. It too may give a coroutine, as a lambda does."""
    value = call() if iscoroutinefunction(call) else await sync_to_async(call)()
    return await value if inspect.isawaitable(value) else value


def settled(value: Any) -> Any:
    """An async function gives a coroutine, whose work is yet to be done."""
    return async_to_sync(_result_of)(value) if inspect.isawaitable(value) else value


async def _result_of(work: Awaitable[Any]) -> Any:
    return await work
