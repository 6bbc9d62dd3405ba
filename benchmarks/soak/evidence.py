"""The evidence: the ledger, what the database holds at the end, and what is still running."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from benchmarks.soak import kinds
from benchmarks.soak.ledger import Call, History, Hit, Run

if TYPE_CHECKING:
    from benchmarks.soak.database import Database
    from benchmarks.soak.stage import Stage

# What a running fleet must clear away by itself.
_UNFINISHED = {
    "live jobs": "djbus_job",
    "locks on keys": "djbus_lock",
    "events in the outbox": "djbus_outboxevent",
    "follow-ups": "djbus_followup",
    "waits for events": "djbus_eventwait",
    "wake-ups": "djbus_wakeup",
    "unread endings": "djbus_ending",
    "unread changes to batches": "djbus_batchchange",
    "open batches": "djbus_batch WHERE finished_at IS NULL",
    "rows of dead processes": "djbus_process WHERE beat_at + lease / 2 < now()",
}
# What must be gone once it has stopped.
_LEFT = {
    **_UNFINISHED,
    "rows of dead processes": "djbus_process",
    "advisory locks": "pg_locks WHERE locktype = 'advisory'",
    "sessions": "pg_stat_activity WHERE backend_type ~ '^client' AND pid <> pg_backend_pid()",
}
_CHILDREN = "SELECT job_id, detail -> 'children' FROM djbus_step WHERE kind = 'call'"


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: str
    claim: int
    # The token and the claim number that the stored run returned.
    receipt: tuple[str, int] | None = None


@dataclass
class Evidence:
    history: History
    # The transactions whose witness rows are there.
    witnessed: set[str]
    # By token, the rows that atomic jobs wrote.
    effects: Counter[str]
    endings: dict[int, Ending]
    # (job, claim) of each claim that was lost with its process or taken from a silent host.
    written_off: set[tuple[int, int]]
    redriven: set[int]
    # The period in which every tick is owed.
    ticking: tuple[float, float]
    leftovers: list[str]
    # By name, the rows that atomic steps and pages wrote.
    step_effects: Counter[str]

    @cached_property
    def runs_of(self) -> dict[str, list[Run]]:
        found = defaultdict(list)
        for run in self.history.runs:
            found[run.token].append(run)
        return dict(found)

    @cached_property
    def calls(self) -> dict[str, Call]:
        """By token, the calls that committed and were no duplicates, in the order of enqueueing."""
        enqueued = [
            call
            for name, transaction in self.history.transactions.items()
            for call in (transaction.calls if name in self.witnessed else ())
            if call.token not in transaction.deduplicated
        ]
        return {call.token: call for call in (*enqueued, *self._deploys(), *self._ticks())}

    @cached_property
    def repeated(self) -> list[tuple[Run, Run]]:
        """Each run that did not fail by itself and yet was followed by another, with that one."""
        return [
            (run, later)
            for runs in self.runs_of.values()
            for run, later in pairwise(sorted(runs, key=lambda run: run.claim))
            if run.has_returned or run.end is None
        ]

    def repeated_after(self, hit: Hit) -> list[tuple[Run, Run]]:
        return [
            (run, later)
            for run, later in self.repeated
            if run.pid in hit.pids and later.start > hit.line
        ]

    def may_be_atomic(self, run: Run) -> bool:
        """Such a run has not finished until it has committed. Either chunked task may reject."""
        call = self.calls.get(run.token)
        return call is None or call.kind == "rejected" or kinds.KINDS[call.kind].atomic

    def standing(self, token: str) -> list[Run]:
        """Its runs whose claims were not written off."""
        runs = self.runs_of.get(token, ())
        return [run for run in runs if (run.job, run.claim) not in self.written_off]

    def was_redriven(self, token: str) -> bool:
        return any(run.job in self.redriven for run in self.runs_of.get(token, ()))

    def _deploys(self) -> list[Call]:
        return [
            Call(
                kinds.deploy_token(key, revision),
                "deploy",
                after=tuple(kinds.deploy_token(one, revision) for one in entry.get("after", ())),
            )
            for revision in self.history.revisions
            for key, entry in kinds.deploy_entries(revision).items()
        ]

    def _ticks(self) -> list[Call]:
        """Those that are owed, and every one between the first and the last that ran."""
        calls = []
        for key in kinds.EVERY_SECOND:
            prefix = f"tick/{key}/"
            ran = [int(one.removeprefix(prefix)) for one in self.runs_of if one.startswith(prefix)]
            seconds = [*ran, int(self.ticking[0]) + 1, int(self.ticking[1]) - 1]
            stretch = range(min(seconds), max(seconds) + 1)
            calls += [Call(kinds.tick_token(key, second), "tick") for second in stretch]
        return calls


def unfinished(database: "Database", kinds_of_row: dict[str, str] = _UNFINISHED) -> list[str]:
    counts = ", ".join(f"(SELECT count(*) FROM {rows})" for rows in kinds_of_row.values())
    [found] = database.query(f"SELECT {counts}")
    return [f"{name}: {count}" for name, count in zip(kinds_of_row, found, strict=True) if count]


def gather(stage: "Stage", ticking: tuple[float, float], redriven: set[int]) -> Evidence:
    def leftovers() -> list[str]:
        running = [f"process {one.pid}" for host in stage.hosts for one in host.processes()]
        return [*unfinished(database, _LEFT), *running]

    database = stage.database
    # A session takes a moment to notice that its client has gone.
    stage.within(10, lambda: not leftovers())
    ended = database.query(
        "SELECT id, outcome, claim, result FROM djbus_finishedjob "
        "UNION ALL SELECT id, 'dead', claim, NULL FROM djbus_deadjob"
    )
    lost = "SELECT job_id, claim FROM djbus_failedevent WHERE error_class ~ 'WorkerLost$'"
    history = stage.ledger.read()
    # A child that is cancelled may never run, so only its parent's step tells its id.
    tokens = {run.job: run.token for run in history.runs}
    for parent, children in database.query(_CHILDREN):
        for name, child in zip(kinds.CHILDREN, children, strict=True):
            history.numbered[f"{tokens[parent]}/{name}"] = child
    return Evidence(
        history=history,
        witnessed=set(database.column("SELECT name FROM soak_witness")),
        effects=Counter(database.column("SELECT token FROM soak_effect")),
        endings={
            job: Ending(outcome, claim, result and tuple(json.loads(result)))
            for job, outcome, claim, result in ended
        },
        written_off=set(database.query(lost)),
        redriven=redriven,
        ticking=ticking,
        leftovers=[*leftovers(), *stage.mishaps],
        step_effects=Counter(database.column("SELECT name FROM soak_step_effect")),
    )
