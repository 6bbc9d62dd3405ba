"""One fleet, put through its loads in turn: none, a trickle, a crowd of clients and backlogs."""

import json
import multiprocessing
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier

from django.db import connections, transaction
from django.utils.module_loading import import_string

import djbus
from benchmarks.exceptions import TrialError
from benchmarks.scenarios.fleet.meter import Meter, Usage
from benchmarks.trial import DATABASE, Trial
from benchmarks.workers import Workers
from scripts import pgbouncer

CLIENTS = 50
POOL_SIZE = 20
TRICKLE_RATE = 10
# A session that has gone quiet reports its calls 10 s late, and a busy one a second late.
_SETTLING = 10.5
_REPORTING = 1.5
_SAMPLE_EVERY = 0.02
_WARM_UP_A_HOST = 20
_WARM_UP_GAP = 0.005
_READY = "SELECT count(*) FROM djbus_process WHERE ready AND role <> 'supervisor'"


@dataclass(frozen=True)
class Sizes:
    idle_seconds: float
    trickle: int
    each_client: int
    slow_a_host: int
    backlog: int


@dataclass(frozen=True)
class Load:
    jobs: int
    usage: Usage


@dataclass(frozen=True)
class Result:
    idle: Usage
    trickle: Load
    # From enqueue to start in the trickle, shortest first.
    delays: list[float]
    crowd: Load
    crowd_rate: float
    # Backlogs of jobs that wait, and of no-ops.
    slow: Load
    backlog: Load


def measure(hosts: int, pooled: bool, sizes: Sizes, trial: Trial) -> Result:
    database = trial.contender.database
    database.execute(f"ALTER DATABASE {DATABASE} SET track_functions = 'pl'")
    with _route(pooled), Workers(trial.contender.worker_commands() * hosts) as workers:
        children = hosts * (trial.contender.entry.processes + 1)

        def ready() -> int:
            return int(database.execute(_READY).fetchall()[0][0])

        while (seen := ready()) < children:
            workers.wait(lambda: ready() > seen, "the hosts to start", every=0.5)
        fleet = _Fleet(trial, workers)
        fleet.warm_up(hosts * _WARM_UP_A_HOST)
        idle = fleet.idle(sizes.idle_seconds)
        trickle, sent_at = fleet.trickle(sizes.trickle)
        crowd, crowd_rate = fleet.crowd(sizes.each_client)
        slow = fleet.backlog("fifth_of_a_second", hosts * sizes.slow_a_host)
        backlog = fleet.backlog("noop", sizes.backlog)
    starts = trial.verified_starts(fleet.sent)
    delays = sorted(one.time - sent_at[one.number] for one in starts if one.number in sent_at)
    return Result(idle, trickle, delays, crowd, crowd_rate, slow, backlog)


@contextmanager
def _route(pooled: bool) -> Iterator[None]:
    """Send the hosts through PgBouncer, with a direct alias for LISTEN, as the manual says."""
    if not pooled:
        yield
        return
    settings = json.loads(os.environ["BENCHMARK_SETTINGS"])
    direct = settings["DATABASES"]["default"]
    with pgbouncer.before(direct, POOL_SIZE) as through:
        settings["DATABASES"] = {"default": through, "direct": direct}
        settings["DJBUS"] = {"LISTEN": "direct"}
        os.environ["BENCHMARK_SETTINGS"] = json.dumps(settings)
        yield


class _Fleet:
    def __init__(self, trial: Trial, workers: Workers) -> None:
        self._trial, self._workers = trial, workers
        self._database = trial.contender.database
        self.sent = 0

    def warm_up(self, jobs: int) -> None:
        """A session plans each routine's statements when it first runs them."""
        for _ in range(jobs):
            self._trial.contender.enqueue_each(self._numbers(1))
            time.sleep(_WARM_UP_GAP)
        self._finish()
        self._rest(_SETTLING)

    def idle(self, seconds: float) -> Usage:
        meter = Meter(self._database)
        self._rest(seconds)
        return meter.read()

    def trickle(self, jobs: int) -> tuple[Load, dict[int, float]]:
        meter, gaps, sent_at = Meter(self._database), random.Random(0), {}
        for number in self._numbers(jobs):
            sent_at[number] = time.monotonic()
            self._trial.contender.enqueue_each(range(number, number + 1))
            time.sleep(gaps.uniform(0.5, 1.5) / TRICKLE_RATE)
        self._rest(_REPORTING)
        self._trial.await_stored(self._workers)
        return Load(jobs, meter.read()), sent_at

    def crowd(self, each: int) -> tuple[Load, float]:
        """Each client is a process, since the threads of one would share their notifications."""
        connections.close_all()
        forks = multiprocessing.get_context("fork")
        gate = forks.Barrier(CLIENTS + 1, timeout=120)
        clients = [
            forks.Process(target=self._client, args=(self._numbers(each + 1), gate), daemon=True)
            for _ in range(CLIENTS)
        ]
        for client in clients:
            client.start()
        gate.wait()
        self._finish(jobs=self.sent - CLIENTS * each)
        meter, began = Meter(self._database), time.monotonic()
        gate.wait()
        while gate.n_waiting < CLIENTS:
            if any(client.exitcode for client in clients):
                raise TrialError("A client could not enqueue.")
            meter.sample_waits()
            time.sleep(_SAMPLE_EVERY)
        rate = CLIENTS * each / (time.monotonic() - began)
        self._finish()
        usage = meter.read()
        gate.wait()
        for client in clients:
            client.join()
        return Load(CLIENTS * each, usage), rate

    def _client(self, numbers: range, gate: Barrier) -> None:
        self._trial.contender.enqueue_each(numbers[:1])
        gate.wait()
        gate.wait()
        self._trial.contender.enqueue_each(numbers[1:])
        # Its session must still be there when the meter is read.
        gate.wait()

    def backlog(self, name: str, jobs: int) -> Load:
        """All the jobs appear with one commit, and the enqueue is not counted."""
        task = import_string(f"benchmarks.project.tasks.{name}")
        with transaction.atomic():
            djbus.enqueue_many(djbus.job(task, number) for number in self._numbers(jobs))
            meter = Meter(self._database)
        self._finish(meter)
        return Load(jobs, meter.read())

    def _numbers(self, jobs: int) -> range:
        self.sent += jobs
        return range(self.sent - jobs, self.sent)

    def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self._workers.watch(lambda: False, until=until, every=0.1)

    def _finish(self, meter: Meter | None = None, jobs: int | None = None) -> None:
        def have_started() -> bool:
            if meter:
                meter.sample_waits()
            return self._trial.ledger.count() >= (jobs or self.sent)

        self._workers.wait(have_started, "the jobs to start", every=5 * _SAMPLE_EVERY)
        self._trial.await_stored(self._workers)
