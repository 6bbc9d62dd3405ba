"""Each kind of step, and the taking of one: replayed, run and stored, or only run."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec

from asgiref.sync import iscoroutinefunction, sync_to_async

from djbus.steps import backfill, children, functions, unstored, waits
from djbus.steps.log import Entry, StepLog, last_taken
from djbus.tasks.execution.suspension import Suspended
from djbus.tasks.serialization import objects

P = ParamSpec("P")


@dataclass(frozen=True)
class Kind(Generic[P]):
    name: str
    run: Callable[Concatenate[StepLog, Entry, P], Any]
    # This runs instead for a job of another backend, which has no log.
    run_unstored: Callable[Concatenate[str, P], Any]

    def take(self, log: StepLog | None, name: str, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        if log is None:
            return self.run_unstored(name, *args, **kwargs)
        identity = log.identify(self.name, name)
        if not log.is_loaded:
            log.load()
        entry = log.find(identity)
        if entry.is_settled:
            return log.replay(entry)
        try:
            return self.run(log, entry, *args, **kwargs)
        finally:
            last_taken.set((entry.number, time.monotonic()))

    async def atake(
        self, log: StepLog | None, name: str, /, *args: P.args, **kwargs: P.kwargs
    ) -> Any:
        if log is None:
            return await _as_async(self.run_unstored)(name, *args, **kwargs)
        # Namesakes that run side by side are counted here, in the order of their calls.
        identity = log.identify(self.name, name)
        if not log.is_loaded:
            await sync_to_async(log.load)()
        entry = log.find(identity)
        if entry.stored and entry.is_settled:
            if entry.stored.is_left_out or objects.has_any(entry.stored.result):
                return await sync_to_async(log.replay)(entry)
            return log.replay(entry)
        ended = asyncio.get_running_loop().create_future()
        log.under_way.add(ended)
        try:
            try:
                return await _as_async(self.run)(log, entry, *args, **kwargs)
            finally:
                last_taken.set((entry.number, time.monotonic()))
                log.under_way.discard(ended)
                ended.set_result(None)
        except Suspended:
            # The steps that run beside this one would lose their records once the job is suspended.
            if log.under_way:
                await asyncio.wait(log.under_way)
            raise


STEP = Kind("step", functions.run, unstored.step)
ASYNC_STEP = Kind("step", functions.run_async, unstored.astep)
ATOMIC_STEP = Kind("step", functions.run_atomic, unstored.atomic_step)
SLEEP = Kind("sleep", waits.sleep, unstored.sleep)
RECEIVE = Kind("receive", waits.receive, unstored.receive)
CALL = Kind("call", children.call, unstored.call)
EACH = Kind("each", backfill.walk, unstored.each)


def _as_async(function: Callable[..., Any]) -> Callable[..., Any]:
    return function if iscoroutinefunction(function) else sync_to_async(function)
