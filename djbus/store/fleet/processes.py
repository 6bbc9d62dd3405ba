"""Heartbeats, and the jobs that a process holds or has left behind."""

import json
import re
import secrets
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from djbus.db import Call, Link, Rows
from djbus.store.arrays import texts


@dataclass(frozen=True)
class Registration:
    """What a heartbeat says about one process: see the model `Process`."""

    id: str
    supervisor: str | None
    role: str
    host: str
    pid: int
    revision: str
    group: str = ""
    queues: tuple[str, ...] = ()
    threads: int = 0
    ready: bool = False
    draining: bool = False
    condition: str = ""
    setup: Mapping[str, object] | None = None
    attempts: int | None = None
    memory: int | None = None
    job_rate: float | None = None
    failure_rate: float | None = None
    slot: str = ""
    restarts: Mapping[str, object] | None = None
    # The supervisor last knew its slot to be quiet.
    quiet: bool = False
    born: float = field(default_factory=time.monotonic)


class RunningJob(NamedTuple):
    """A running job, with what is needed to rescue it."""

    id: int
    claim: int
    task: str
    attempt: int
    crashes: int
    max_attempts: int = 1
    # Its task has on_interrupt="dead".
    runs_once: bool = False
    overrides: str | None = None
    queue: str = ""
    labels: str | None = None
    facts: str | None = None

    @property
    def number(self) -> int:
        return self.claim


class Orphan(NamedTuple):
    """A running job whose process is dead or missing."""

    job: RunningJob
    process: str
    revision: str


def process_name(pid: int, nonce: str) -> str:
    host = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)
    return f"{host}:{pid}:{nonce}"


def new_nonce() -> str:
    return secrets.token_hex(3)


def beat(
    link: Link, living: Sequence[Registration], lease: float, gone: Sequence[str] = ()
) -> set[str]:
    """Renew the leases of `living` and delete `gone`. Gives the ids that had no row yet."""
    [rows] = link.run(beating(living, lease, gone))
    return {process for (process,) in rows}


def beating(living: Sequence[Registration], lease: float, gone: Sequence[str]) -> Call:
    """The call that `beat` makes, to be run with others."""
    now = time.monotonic()
    records = [{**asdict(process), "uptime": now - process.born} for process in living]
    return Call("heartbeat", [json.dumps(records), lease, texts(gone)])


def report_progress(link: Link, process: str, by_job: Mapping[str, object]) -> None:
    link.run(Call("store_progress", [process, json.dumps(by_job, ensure_ascii=False)]))


def pending_commands(link: Link, processes: Sequence[str]) -> Rows:
    """Each row has a process, its command, whether stacks are wanted, and its cancelled jobs."""
    return link.run(Call("pending_commands", [texts(processes)]))[0]


def store_stacks(link: Link, process: str, by_job: Mapping[int, str]) -> None:
    link.run(Call("store_stacks", [process, json.dumps(by_job, ensure_ascii=False)]))


def running_jobs(link: Link, process: str, within: float | None = None) -> list[RunningJob]:
    [rows] = link.run(Call("jobs_of_process", [process, within]))
    return [RunningJob(*row) for row in rows]


def orphans(link: Link, lease: float, limit: int) -> list[Orphan]:
    [rows] = link.run(Call("orphaned_jobs", [lease, limit]))
    return [Orphan(RunningJob(*row[:-2]), *row[-2:]) for row in rows]
