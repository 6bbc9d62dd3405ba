"""What mypy must know of calling a task. It checks this file with the source; nothing runs it.

An ignore that hides no error is itself an error.
"""

from typing import Any, assert_type

import djbus
from djbus.compat import TaskContext


@djbus.task
def plain(order_id: int) -> str:
    return ""


@djbus.task(max_attempts=3)
async def awaited(order_id: int) -> str:
    return ""


@djbus.task(takes_context=True)
def with_context(context: "TaskContext[Any, Any]", order_id: int) -> str:
    return ""


@djbus.task(chunk=djbus.Chunk(10))
def chunked(ids: list[int]) -> list[str]:
    return []


@djbus.subscribe("typed.heard")
async def listener(event: djbus.Event) -> int:
    return 0


async def call(context: "TaskContext[Any, Any]", event: djbus.Event) -> None:
    assert_type(plain(7), str)
    assert_type(await awaited(7), str)
    assert_type(await awaited.using(priority=1)(7), str)
    assert_type(awaited.enqueue(7).return_value, str)
    assert_type(with_context(7), str)
    assert_type(with_context(context, 7), str)
    assert_type(chunked([7]), list[str])
    assert_type(await listener(event), int)
    assert_type(plain.__name__, str)
    plain("7")  # type: ignore[arg-type]
    await awaited("7")  # type: ignore[arg-type]
    with_context("7")  # type: ignore[call-overload]
    chunked(7)  # type: ignore[arg-type]
    await listener(7)  # type: ignore[arg-type]
    plain.delay(7)  # type: ignore[attr-defined]
