"""Values by key, for results that go by a name of the caller's choosing and not by a job's id.

A key that is another key, a tab and some more is a *part* of that one, and is deleted with it.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from djbus.db import Call, Link


class Named(NamedTuple):
    """What is known under one name: see `find_named.sql`."""

    name: str
    job: int | None
    # A `Job.State`, a `FinishedJob.Outcome`, or "dead".
    state: str | None
    finished_at: datetime | None
    result: str | None
    # Only a job that has ended has these here.
    facts: str | None
    value: bytes | None
    # The job that the value was stored for.
    value_of: int | None
    is_stale: bool


def find(link: Link, names: Iterable[str], prefix: str) -> list[Named]:
    return [Named(*row) for row in link.run(Call("find_named", [list(names), prefix]))[0]]


def put(link: Link, key: str, value: bytes, job: int | None = None, held: float = 0) -> None:
    """Keep the value for `held` seconds and then KEEP_FINISHED, and while `job` is kept."""
    link.run(Call("put_value", [key, value, job, held]))


def put_part(link: Link, key: str, part: str, value: bytes, job: int | None) -> None:
    link.run(Call("put_value", [f"{key}\t{part}", value, job, None]))
