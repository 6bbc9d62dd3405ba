"""The ledger: one file that producers and jobs append to, out of reach of any rollback.

Each entry is one write to a file opened for appending, so the order of the lines is the order in
which things happened, and no clock is needed to tell what overlapped.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, Literal, NamedTuple

Outcome = Literal["committed", "rolled back", "in doubt"]


class Call(NamedTuple):
    """A job that is owed if its transaction commits. Its token names it in every entry."""

    token: str
    kind: str
    key: str = ""
    # The tokens of the jobs that must end first.
    after: tuple[str, ...] = ()
    # False for a callback that its batch's outcome does not call for.
    due: bool = True


@dataclass
class Transaction:
    calls: list[Call]
    # What its producer was told.
    outcome: Outcome = "in doubt"
    # The line by which the producer knew that.
    told: int = 0
    # The id of the existing job, by the token of each call that was deduplicated.
    deduplicated: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Run:
    """One claim of a job that came as far as the task. `start` and `end` are line numbers."""

    token: str
    job: int
    claim: int
    claimed_at: float
    revision: str
    pid: int
    # None for a coroutine, which has no thread to itself.
    thread: int | None
    start: int
    end: int | None = None
    # Whether its code came to its end without an error, and whether that was long past its timeout.
    has_returned: bool = False
    has_overrun: bool = False


class Hit(NamedTuple):
    """A fault that was aimed at these processes."""

    fault: str
    pids: list[int]
    line: int


class TableLock(NamedTuple):
    start: int
    end: int
    # The processes that were alive at its end.
    survivors: list[int]


@dataclass
class History:
    transactions: dict[str, Transaction] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    revisions: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    hits: list[Hit] = field(default_factory=list)
    locks: list[TableLock] = field(default_factory=list)
    # By token, the ids of the jobs that may end without a run.
    numbered: dict[str, int] = field(default_factory=dict)
    # By job, the highest claim that it may have had when its cancel was acknowledged.
    cancels: dict[int, int] = field(default_factory=dict)
    # (job, claim) of each run that met repeated signals, and whether it was let go in time.
    signalled: dict[tuple[int, int], bool] = field(default_factory=dict)
    # By token and step: the claims that ran its function, and what it gave in each run of the job.
    stepped: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    given: dict[tuple[str, str], list[Any]] = field(default_factory=dict)
    # (job, claim) of the items of each call of a chunked task.
    chunks: list[list[tuple[int, int]]] = field(default_factory=list)
    # The token of each run on the standby host, and the age of its job in seconds.
    overflow: list[tuple[str, float]] = field(default_factory=list)
    # The line after which the paused fair key may have been resumed.
    resumed: float = inf


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "ledger"
        self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def record(self, *entry: object) -> None:
        # The line break leads, so that a write which SIGKILL cuts short spoils no other.
        os.write(self._file, b"\n" + json.dumps(entry).encode())

    def close(self) -> None:
        os.close(self._file)

    def read(self) -> History:
        history = History()
        transactions, running, locked_at = history.transactions, {}, 0
        for line, entry in self._entries():
            match entry:
                case ["started", token, job, claim, claimed_at, revision, pid, thread]:
                    run = Run(token, job, claim, claimed_at, revision, pid, thread, line)
                    running[job, claim] = run
                    history.runs.append(run)
                case ["ended", job, claim, has_returned]:
                    running[job, claim].end, running[job, claim].has_returned = line, has_returned
                case ["overran", job, claim]:
                    running[job, claim].has_overrun = True
                case ["stepped", token, name, claim]:
                    history.stepped.setdefault((token, name), []).append(claim)
                case ["given", token, name, value]:
                    history.given.setdefault((token, name), []).append(value)
                case ["chunked", claims]:
                    history.chunks.append([(job, claim) for job, claim in claims])
                case ["overflowed", token, age]:
                    history.overflow.append((token, age))
                case ["resumed"]:
                    history.resumed = line
                case ["numbered", token, job]:
                    history.numbered[token] = job
                case ["cancelled", job, claim]:
                    history.cancels.setdefault(job, claim)
                case ["signalled", job, claim, is_in_time]:
                    history.signalled[job, claim] = is_in_time
                case ["hit", fault, pids]:
                    history.hits.append(Hit(fault, pids, line))
                case ["locked"]:
                    locked_at = line
                case ["unlocked", survivors]:
                    history.locks.append(TableLock(locked_at, line, survivors))
                case ["begun", name, calls]:
                    transactions[name] = Transaction([Call(*call) for call in calls])
                case ["deduplicated", name, token, existing]:
                    transactions[name].deduplicated[token] = existing
                case ["committed" | "rolled back" | "in doubt" as outcome, name]:
                    transactions[name].outcome, transactions[name].told = outcome, line
                case ["deployed", revision]:
                    history.revisions.append(revision)
                case ["fault", name]:
                    history.faults.append(name)
                case _:
                    raise ValueError(f"Line {line} of {self._path} is no entry: {entry}")
        return history

    def _entries(self) -> Iterator[tuple[int, Any]]:
        with self._path.open() as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield number, json.loads(line)
                except json.JSONDecodeError:
                    continue
