"""How a claim can end, and the fenced writes that store it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from djbus.conf.revision import of_worker
from djbus.db import Call, Link, Rows
from djbus.db.caller import Caller
from djbus.store.arrays import integers
from djbus.store.hints import Hints, send_on_commit

# The seconds before another try at storing outcomes whose rows someone else has locked.
LOCK_RETRY = 0.1
_MOST_CHARACTERS = 16 * 2**20


class Success(NamedTuple):
    id: int
    claim: int
    # Microseconds since the claim.
    started: int
    finished: int
    result: str | None
    # For an item of a chunk: how many share its run time, of which statistics count its part.
    shared_by: int | None = None


class Failure(NamedTuple):
    error_class: str
    message: str
    traceback: str


class Setback(NamedTuple):
    """Any end of a claim other than success. "failed", "dead" and "discarded" spend an attempt."""

    id: int
    claim: int
    kind: Literal[
        "unstarted",
        "crashed",
        "snoozed",
        "suspended",
        "unknown_task",
        "failed",
        "dead",
        "discarded",
        "cancelled",
    ]
    delay: float = 0
    started: int | None = None
    finished: int | None = None
    failure: Failure | None = None
    # For "dead": one of `DeadJob.Cause`.
    death: str | None = None
    # The revision of the code that failed, if that is not the code that stores the failure.
    revision: str | None = None
    # For "suspended": the number and the name of the step that the job is at, if any.
    step: int | None = None
    step_name: str | None = None
    # For an item of a chunk that failed as a whole: the most items that its next chunk may have.
    chunk_most: int | None = None
    shared_by: int | None = None
    # For a job that runs again: new values for some of its columns. See `record_failures`.
    changes: dict[str, Any] | None = None

    @property
    def is_hand_back(self) -> bool:
        """Whether the job goes back from a worker's reserve, and not for a reason of its own."""
        return self == Setback(self.id, self.claim, "unstarted")

    def as_record(self) -> dict[str, Any]:
        fields = self._asdict() | {"failure": None}
        fields |= self.failure._asdict() if self.failure else {}
        return {name: value for name, value in fields.items() if value is not None}


Outcome = Success | Setback


@dataclass
class OutcomeBatch:
    """A batch of outcomes, at most one for each job: run its `calls`, then `read` the rows."""

    outcomes: Sequence[Outcome]
    revision: str = ""
    written: set[int] = field(default_factory=set, init=False)
    hints: Hints = field(default_factory=Hints, init=False)
    # The jobs that had been asked to stop, and so ended as cancelled.
    cancelled: set[int] = field(default_factory=set, init=False)
    # The keys of the jobs that were written.
    freed: set[str] = field(default_factory=set, init=False)
    has_followups: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        by_id = sorted(self.outcomes, key=itemgetter(0))
        self._successes = [outcome for outcome in by_id if type(outcome) is Success]
        self._setbacks = [outcome for outcome in by_id if type(outcome) is Setback]

    def calls(self) -> list[Call]:
        calls = []
        if self._successes:
            *numbers, texts, shared_by = zip(*self._successes, strict=True)
            results = {job: text for job, text in zip(numbers[0], texts, strict=True) if text}
            results_json = json.dumps(results, ensure_ascii=False) if results else None
            finished = ["succeeded", *map(integers, numbers), results_json]
            if any(shared_by) or self.revision:
                shares = integers(count or 1 for count in shared_by) if any(shared_by) else None
                finished += [None, None, shares, self.revision]
            calls.append(Call("finish_jobs", finished))
        if self._setbacks:
            records = [setback.as_record() for setback in self._setbacks]
            arguments = [
                integers(setback.id for setback in self._setbacks),
                integers(setback.claim for setback in self._setbacks),
                json.dumps(records, ensure_ascii=False),
                self.revision,
            ]
            if len(unstarted := [one.id for one in self._setbacks if one.is_hand_back]) > 1:
                arguments.append(integers(unstarted))
            calls.append(Call("record_failures", arguments))
        return calls

    def read(self, results: Sequence[Rows]) -> None:
        if self._successes:
            [(ids, freed, self.has_followups)] = results[0]
            self.written.update(ids)
            self.freed.update(freed or ())
        if self._setbacks:
            for job_id, queue, position, due_in, freed, has_followups, cancelled in results[-1]:
                if cancelled:
                    self.cancelled.add(job_id)
                self.freed.update(freed)
                self.has_followups |= has_followups
                self.written.add(job_id)
                self.hints.add(queue, position, due_in)

    def unwritten(self) -> list[Outcome]:
        if len(self.written) == len(self.outcomes):
            return []
        return [outcome for outcome in self.outcomes if outcome.id not in self.written]


def first_batch(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """As many of the outcomes as one message should carry."""
    batch, room = list(outcomes), _MOST_CHARACTERS
    for outcome in batch:
        if isinstance(outcome, Success):
            if not outcome.result:
                continue
            room -= len(outcome.result)
        elif outcome.failure:
            room -= len(outcome.failure.traceback)
        if room < 0:
            return batch[: batch.index(outcome) + 1]
    return batch


def settle(link: Link, outcomes: Sequence[Outcome], revision: str = "") -> OutcomeBatch:
    """Store outcomes in a transaction of their own. The caller sends the result's `hints`."""
    outcome_batch = OutcomeBatch(outcomes, revision)
    if outcomes:
        outcome_batch.read(link.run(*outcome_batch.calls()))
        outcome_batch.hints.free(outcome_batch.freed, followups=outcome_batch.has_followups)
    return outcome_batch


def still_claimed(link: Link, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The unwritten outcomes whose claims are still current, which a row lock held up."""
    [rows] = link.run(Call("current_claims", [integers(outcome.id for outcome in outcomes)]))
    current = set(rows)
    return [outcome for outcome in outcomes if outcome[:2] in current]


def complete(caller: Caller, success: Success, lease: float) -> bool:
    """End one job in the transaction of its task, waiting for its row. False if fenced."""
    outcome_batch = OutcomeBatch([success], of_worker())
    outcome_batch.read(
        caller.run(Call("lock_for_atomic", [success.id, lease]), *outcome_batch.calls())[1:]
    )
    if outcome_batch.has_followups:
        send_on_commit(caller, Hints.of_followups())
    return bool(outcome_batch.written)


def complete_items(
    caller: Caller, items: Sequence[tuple[int, int]], successes: Sequence[Success], lease: float
) -> bool:
    """`complete`, for a chunk with these ids and claim numbers. False if any item is fenced."""
    outcome_batch = OutcomeBatch(successes, of_worker())
    ids, numbers = zip(*sorted(items), strict=True)
    lock = Call("lock_chunk_for_atomic", [integers(ids), integers(numbers), lease])
    [(holds_all,)], *finished = caller.run(lock, *outcome_batch.calls())
    outcome_batch.read(finished)
    if outcome_batch.has_followups:
        send_on_commit(caller, Hints.of_followups())
    return bool(holds_all)
