"""What mypy must know of steps. It checks this file with the source; nothing runs it.

An ignore that hides no error is itself an error.
"""

from typing import assert_type

from django.contrib.auth.models import Group

import djbus


def charge(order_id: int, *, note: str = "") -> str:
    return note


async def ask(order_id: int) -> bool:
    return True


def rename(groups: list[Group]) -> None: ...
def add(numbers: list[int]) -> None: ...


async def steps() -> None:
    job = djbus.current_job()
    assert_type(job.step("a", charge, 7, note="x"), str)
    assert_type(job.atomic_step("a", charge, 7), str)
    assert_type(await job.astep("a", ask, 7), bool)
    job.step("a", charge, "7")  # type: ignore[arg-type]
    job.step("a", charge)  # type: ignore[call-arg]

    assert_type(job.receive("a"), djbus.Event)
    assert_type(job.receive("a", timeout=5), djbus.Event | None)
    assert_type(await job.areceive("a", timeout="7d"), djbus.Event | None)

    assert_type(job.each("a", Group.objects.all(), rename), int)
    job.each("a", range(9), add)
    job.each("a", Group.objects.all(), add)  # type: ignore[arg-type]
    job.each("a", ["x"], add)  # type: ignore[arg-type]
