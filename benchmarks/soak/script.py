"""The script: producers beside rounds of faults, then calm until all is done, and a shutdown."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from random import Random

from django.db import Error, connections

import djbus
from benchmarks.soak import evidence, kinds
from benchmarks.soak.database_faults import DatabaseFaults
from benchmarks.soak.evidence import Evidence
from benchmarks.soak.host_faults import HostFaults, has_deployed
from benchmarks.soak.producers import Producer
from benchmarks.soak.stage import PATIENCE, Stage
from djbus.operations import entries

# Jobs a second. Within these bounds, a soak has its jobs in `_SHORTEST` seconds.
_SLOWEST, _FASTEST = 100, 1000
_SHORTEST = 30
# Beyond this backlog the producers go slowest, so that they meet the faults of the whole run.
_BACKLOG = 5000

_ENDED = "SELECT (SELECT count(*) FROM djbus_finishedjob) + (SELECT count(*) FROM djbus_deadjob)"
_BEHIND = "SELECT FROM djbus_recurringtask WHERE cursor < to_timestamp(%s)"
# A child that was dead when its parent was cancelled is left to the operator who redrives it.
_TO_CANCEL = """
    SELECT id FROM djbus_job WHERE cancelled_by IS NULL AND (
        task ~ 'stopped$' AND state = 'running' OR task ~ 'withdrawn$' AND state = 'scheduled'
        OR task ~ 'cancelled_parent$' AND state = 'blocked'
        OR task ~ 'cancelled_child$' AND id = ANY (%s)
    )
"""


class Script:
    def __init__(self, stage: Stage, seed: int, jobs: int, faults: Sequence[str]) -> None:
        self._stage, self._jobs, self._faults = stage, jobs, faults
        self._producers = [Producer(name, seed, stage.ledger) for name in ("a", "b")]
        self._seed, self._rounds, self._began = seed, 0, time.monotonic()
        self._captor = Producer("hostages", seed, stage.ledger)
        self._doubter = Producer("doubts", seed, stage.ledger)
        self._ended = self._backlog = 0
        self._redriven: set[int] = set()

    def play(self) -> Evidence:
        stage = self._stage
        stage.new_revision()
        djbus.pause(key=kinds.PAUSED_KEY)
        for host in stage.hosts:
            stage.start(host)
        for host in stage.hosts:
            stage.wait_until_up(host)
        ticks_from = time.time()
        self._storm()
        ticks_until = time.time()
        self._say("calm")
        self._settle(ticks_until)
        self._say("shutdown")
        stage.drain(*stage.hosts)
        return evidence.gather(stage, (ticks_from, ticks_until), self._redriven)

    def _storm(self) -> None:
        stage, producers = self._stage, self._producers
        with ThreadPoolExecutor(len(producers) + 2) as pool:
            try:
                producing = [
                    pool.submit(one.produce, self._rate, self._has_enough, stage.called_off)
                    for one in producers
                ]
                while not self._rounds or self._goes_on(producing):
                    self._round(pool)
                self._finish(*producing)
            except BaseException:
                stage.called_off.set()
                # A producer may be waiting on a frozen connection.
                for proxy in stage.proxies:
                    for link in proxy.links():
                        link.close()
                raise

    def _rate(self) -> float:
        wanted = min(self._jobs / _SHORTEST, _FASTEST) if self._backlog < _BACKLOG else 0
        return max(wanted, _SLOWEST) / len(self._producers)

    def _has_enough(self) -> bool:
        return self._rounds > 0 and sum(one.jobs for one in self._producers) >= self._jobs

    def _goes_on(self, producing: list[Future[None]]) -> bool:
        """Until that many jobs have ended, unless they are stuck: the checker will say which."""
        self._finish(*(one for one in producing if one.done()))
        before, self._ended = self._ended, self._stage.database.column(_ENDED)[0]
        self._say(f"{self._ended:,} jobs have ended")
        # Ticks and hostages end even if nothing else does.
        is_moving = self._ended - before > 500
        return self._ended < self._jobs and (is_moving or not self._has_enough())

    def _round(self, pool: ThreadPoolExecutor) -> None:
        """Every fault once. Those of the hosts and those of the database run side by side."""
        first, second = (Random(f"{self._seed} {self._rounds} {lane}") for lane in range(2))
        hosts = HostFaults(self._stage, first, self._captor)
        database = DatabaseFaults(self._stage, second, self._doubter)
        self._finish(
            pool.submit(self._lane, hosts, first), pool.submit(self._lane, database, second)
        )
        self._rounds += 1

    def _lane(self, faults: HostFaults | DatabaseFaults, random: Random) -> None:
        names = [name for name in faults.NAMES if name in self._faults]
        # A long soak has longer lulls, or it would spend its time on starting processes.
        longest_lull = faults.LULL * (1 + self._jobs / 100_000)
        try:
            for name in random.sample(names, len(names)):
                self._stage.sleep(random.uniform(0.1, longest_lull) * self._stage.lease)
                self._say(name)
                self._stage.ledger.record("fault", name)
                getattr(faults, name.replace("-", "_"))()
        finally:
            connections.close_all()

    def _finish(self, *futures: Future[None]) -> None:
        pending = set(futures)
        while pending:
            done, pending = wait(pending, 1, FIRST_EXCEPTION)
            for future in done:
                future.result()
            [self._backlog] = self._stage.database.column("SELECT count(*) FROM djbus_job")
            self._redrive()
            self._cancel()

    def _redrive(self) -> None:
        """A job that was caught in three crashes is dead, as promised, and needs an operator."""
        sql = "SELECT id FROM djbus_deadjob WHERE cause = 'crashed'"
        for job in self._stage.database.column(sql):
            self._redriven.add(job)
            _attempt(partial(djbus.redrive, job))

    def _cancel(self) -> None:
        database = self._stage.database
        for job in database.column(_TO_CANCEL, list(self._redriven)):
            if _attempt(partial(djbus.cancel, job)):
                # A job that is gone from the live table can be claimed no more.
                for claim in database.column("SELECT claim FROM djbus_job WHERE id = %s", job):
                    self._stage.ledger.record("cancelled", job, claim)

    def _settle(self, ticks_until: float) -> None:
        """Whatever does not come about here, the checker reports."""
        stage, database = self._stage, self._stage.database
        for proxy in stage.proxies:
            proxy.losses.clear()
        stage.ledger.record("resumed")
        resume = partial(djbus.resume, key=kinds.PAUSED_KEY)
        stage.wait_for("the paused key to be resumed", partial(_attempt, resume))
        stage.within(PATIENCE, lambda: has_deployed(stage))
        stage.within(PATIENCE, lambda: not database.query(_BEHIND, ticks_until))
        for key in kinds.EVERY_SECOND:
            disable = partial(entries.switch, "recurring", key, "soak", on=False)
            stage.wait_for(f"{key} to be disabled", partial(_attempt, disable))

        left, changed_at = None, time.monotonic()
        while left != [] and time.monotonic() - changed_at < PATIENCE / 2:
            stage.sleep(0.2)
            self._redrive()
            self._cancel()
            before, left = left, evidence.unfinished(database)
            changed_at = changed_at if left == before else time.monotonic()
        connections.close_all()

    def _say(self, message: str) -> None:
        sys.stderr.write(f"{time.monotonic() - self._began:6.1f} s  {message}\n")


def _attempt(action: Callable[[], object]) -> bool:
    """False if the database could not be reached, or an earlier try came through after all."""
    with suppress(Error, djbus.BusError):
        action()
        return True
    connections.close_all()
    return False
