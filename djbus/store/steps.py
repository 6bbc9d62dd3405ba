"""The fenced writes of a job's steps, on the connection of its task."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.store.arrays import integers
from djbus.store.claims import Claim
from djbus.store.outcomes import Failure

# A job that waits for an event with no timeout is scheduled for later than this.
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
# What a write found the job to be. None says that the claim is fenced, and nothing was written.
Status = Literal["ok", "paused", "cancelled", "done"] | None


class Identity(NamedTuple):
    kind: str
    name: str
    occurrence: int


class Stored(NamedTuple):
    state: str
    result: str | None = None
    # True if the result is long, and must be read with `long_result`.
    is_left_out: bool = False
    detail: str | None = None


class Record(NamedTuple):
    """What came of a step's code."""

    state: Literal["open", "failed", "done"]
    result: str | None = None
    failure: Failure | None = None
    detail: Mapping[str, Any] | None = None
    # Whether it gives the job its attempts back.
    is_progress: bool = True


class Wait(NamedTuple):
    """What a step waits for: see the routine `advance_step`."""

    seconds: float | None = None
    until: datetime | None = None
    detail: Mapping[str, Any] | None = None
    after_event: int | None = None


class Advance(NamedTuple):
    outcome: Literal["waiting", "done"] | None
    result: str | None
    event: int | None


def load(caller: Caller, job: int) -> dict[Identity, tuple[int, Stored]]:
    """A job's steps, each with its number."""
    [rows] = caller.run(Call("load_steps", [job, None]))
    return {Identity(*row[1:4]): (row[0], Stored(*row[4:])) for row in rows}


def long_result(caller: Caller, job: int, number: int) -> str | None:
    """None if the step is gone, as when its job was written off and has been deleted."""
    [rows] = caller.run(Call("load_steps", [job, number]))
    return rows[0][5] if rows else None


def record(
    caller: Caller,
    claim: Claim,
    number: int,
    identity: Identity,
    seconds: float,
    outcome: Record,
    idle_limit: float = 0,
) -> Status:
    error_class, message, _ = outcome.failure or (None, None, None)
    arguments = [
        *claim[:2], number, *identity, outcome.state, int(seconds * 1e6), outcome.result,
        error_class, message, _json(outcome.detail), "t" if outcome.is_progress else "f",
        int(idle_limit * 1000),
    ]  # fmt: skip
    status: Status = caller.call_function("record_step", arguments)  # type: ignore[assignment]
    return status


def advance(caller: Caller, claim: Claim, number: int, identity: Identity, wait: Wait) -> Advance:
    arguments = [*claim[:2], number, *identity, *wait[:2], _json(wait.detail), wait.after_event]
    [[row]] = caller.run(Call("advance_step", arguments))
    return Advance(*row)


def catch(caller: Caller, claim: Claim, numbers: Sequence[int]) -> bool:
    [[(is_current,)]] = caller.run(Call("catch_steps", [*claim[:2], integers(numbers)]))
    return bool(is_current)


def would_wait_for(caller: Caller, parent: int, children: Sequence[int]) -> bool:
    [[(would,)]] = caller.run(Call("would_wait_for", [parent, integers(children)]))
    return bool(would)


def _json(detail: Mapping[str, Any] | None) -> str | None:
    return None if detail is None else json.dumps(detail, ensure_ascii=False)
