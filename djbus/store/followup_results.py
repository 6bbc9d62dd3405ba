"""The rows of the type `followup_result`, which `run_followups` and `take_wakeups` give."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Self

from djbus.db import Rows
from djbus.store.hints import Hints


@dataclass
class FollowupResults:
    hints: Hints = field(default_factory=Hints)
    # The queue and position of each job that was released or enqueued, and is ready.
    ready: list[tuple[str, int]] = field(default_factory=list)
    enqueued: list[int] = field(default_factory=list)
    cancelled: list[int] = field(default_factory=list)
    discarded: list[int] = field(default_factory=list)
    finished_batches: list[int] = field(default_factory=list)
    # Seconds until another round has work.
    next_in: float = math.inf

    @classmethod
    def of(cls, rows: Rows, claimed: Container[int] = ()) -> Self:
        """`claimed` are the jobs that the same transaction went on to claim."""
        found = cls()
        for kind, number, name, place, due_in in rows:
            if kind == "again":
                found.next_in = min(found.next_in, due_in or 0)
            elif kind == "freed":
                found.hints.free([name])
            elif kind == "cancelled":
                found.cancelled.append(number)
            elif kind == "discarded":
                found.discarded.append(number)
            elif kind == "finished":
                found.finished_batches.append(number)
            elif number not in claimed:
                found.hints.add(name, place, due_in)
                if kind != "passed" and place is not None:
                    found.ready.append((name, place))
            if kind == "enqueued":
                found.enqueued.append(number)
        return found
