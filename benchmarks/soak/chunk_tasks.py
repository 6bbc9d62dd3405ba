"""The soak's chunked tasks. Each item is recorded as a run of its own, and each call as a whole."""

import time
from contextlib import ExitStack
from typing import Any, TypedDict

import djbus
from benchmarks.soak.kinds import CHUNK_SIZE, KINDS
from benchmarks.soak.tasks import ledger, noted
from djbus.tasks.execution.current_job import running


class Item(TypedDict):
    token: str
    kind: str
    key: str


_KEY = "{item[key]}"
_CHUNK = djbus.Chunk(CHUNK_SIZE, wait=0.2, key=_KEY)


def handle(items: list[Item]) -> list[Any]:
    claims = running.get().members
    ledger.record("chunked", [(claim.id, claim.number) for claim in claims])
    with ExitStack() as stack:
        outcomes = [
            stack.enter_context(noted(item["kind"], item["token"], claim))
            for item, claim in zip(items, claims, strict=True)
        ]
        time.sleep(0.005)
        # In an atomic chunk, the other items have made their writes by now.
        if any(item["kind"] == "poison" for item in items):
            raise djbus.Abort("One item is meant to die.")
    return [
        djbus.Abort("It is meant to die.") if KINDS[item["kind"]].doomed else outcome
        for item, outcome in zip(items, outcomes, strict=True)
    ]


@djbus.task(chunk=_CHUNK, fair=_KEY)
def item(items: list[Item]) -> list[Any]:
    return handle(items)


@djbus.task(chunk=_CHUNK, atomic=True, concurrency=djbus.Concurrency(1, key=_KEY))
def atomic_item(items: list[Item]) -> list[Any]:
    return handle(items)
