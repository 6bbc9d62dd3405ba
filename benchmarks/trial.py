"""One measurement of one contender, in a fresh interpreter and a fresh database."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import psycopg

from benchmarks import contenders
from benchmarks.contenders.base import Contender, Entry
from benchmarks.exceptions import TrialError
from benchmarks.ledger import FOLDER_VARIABLE, Ledger, Start, check_exactly_once
from benchmarks.workers import Workers

T = TypeVar("T")

DATABASE = "benchmark"
# In memory, the ledger's pages are no part of the writes that PostgreSQL's fsync waits for.
MEMORY_DISK = Path("/dev/shm")


@dataclass(frozen=True)
class Trial:
    """What a scenario measures with."""

    contender: Contender
    ledger: Ledger

    def fill(self, jobs: int) -> None:
        """Enqueue jobs 0 to `jobs - 1`, and `settle`."""
        for first in range(0, jobs, 10_000):
            self.contender.enqueue_many(range(first, min(first + 10_000, jobs)))
        self.settle()

    def settle(self) -> None:
        """Leave the server with fresh statistics and at rest."""
        self.contender.database.execute("ANALYZE")
        self.contender.database.execute("CHECKPOINT")

    def workers(self) -> Workers:
        return Workers(self.contender.worker_commands())

    def await_starts(self, workers: Workers, jobs: int) -> None:
        """Wait, for as long as there is progress, until this many jobs have started."""
        while (seen := self.ledger.count()) < jobs:
            workers.wait(lambda: self.ledger.count() > seen, f"start {seen + 1:,} of {jobs:,}")

    def await_stored(self, workers: Workers) -> float:
        """Wait until no job is left in the queue, and return when that first held."""
        asked_at = 0.0

        def is_empty() -> bool:
            # A query answers for the moment it began, however many dead rows it then walks.
            nonlocal asked_at
            asked_at = time.monotonic()
            return self.contender.is_empty()

        workers.wait(is_empty, "the last completion to be stored", every=0.002)
        return asked_at

    def verified_starts(self, jobs: int) -> list[Start]:
        """The ledger, once it and the store agree that every job was done exactly once.

        Where the entry's task has steps, `jobs` counts those.
        """
        starts = self.ledger.starts()
        check_exactly_once(starts, range(jobs))
        if (done := self.contender.done() * (self.contender.entry.steps or 1)) != jobs:
            raise TrialError(f"{jobs:,} jobs ran, but the store has {done:,} as done.")
        return starts


def run(server_url: str, entry: Entry, measure: Callable[[Trial], T]) -> T:
    print(f"  {entry.label}, {entry.sizing}", file=sys.stderr, flush=True)
    url = urlsplit(server_url)._replace(path=f"/{DATABASE}").geturl()
    with (
        psycopg.connect(server_url, autocommit=True) as server,
        tempfile.TemporaryDirectory(dir=MEMORY_DISK if MEMORY_DISK.is_dir() else None) as folder,
        # Django is configured once in a process, and each contender needs its own settings.
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as interpreter,
    ):
        server.execute(f"DROP DATABASE IF EXISTS {DATABASE} WITH (FORCE)")
        server.execute(f"CREATE DATABASE {DATABASE}")
        server.execute("CHECKPOINT")
        return interpreter.submit(_run_here, url, folder, entry, measure).result()


def _run_here(url: str, folder: str, entry: Entry, measure: Callable[[Trial], T]) -> T:
    os.environ[FOLDER_VARIABLE] = folder
    with psycopg.connect(url, autocommit=True) as database:
        # Looking for the last live job must not read the whole table.
        database.execute("SET enable_seqscan = off")
        database.execute("SET jit = off")
        contender = contenders.load(entry.name)(entry, url, database)
        with contender.installed():
            return measure(Trial(contender, Ledger(Path(folder))))
