"""A worker's real claimer on the real database, with threads and a clock that are simulated."""

import heapq
import json
from collections import Counter
from typing import NamedTuple

import djbus
from djbus.conf.schema import WorkerGroup
from djbus.db.caller import Caller
from djbus.runtime.worker.claimer import Claimer
from djbus.store import claims, outcomes
from djbus.store.claims import Claim, Receipt
from djbus.store.outcomes import Success
from djbus.tasks.execution.reports import Report
from tests.fair.tasks import work


def fill(tenant, jobs, seconds=0.01, weight=1, task=work):
    return djbus.enqueue_many(djbus.job(task, tenant, seconds, weight) for _ in range(jobs))


class Run(NamedTuple):
    end: float
    id: int
    start: float
    tenant: str
    claim: Claim


class SteadyLink(Caller):
    """Every survey seems to take the same time, since that decides when the next is due."""

    def run(self, *calls):
        return [
            [(*row[:-1], 0.0003) for row in rows] if call.routine.startswith("survey") else rows
            for call, rows in zip(calls, super().run(*calls), strict=True)
        ]


class SimulatedWorker:
    def __init__(self, threads=4, name="simulated"):
        self.link, self.name, self.threads, self.now = SteadyLink(), name, threads, 1000.0
        self.claimer = Claimer(self.link, name, WorkerGroup(threads=threads), poll=1)
        self.running, self.runs, self.freed = [], [], []

    def run(self, seconds):
        """Gives the thread time of each tenant in that long."""
        began, until = self.now, self.now + seconds
        while self.now < until:
            self._fill_threads()
            self.now = min(until, self.running[0].end if self.running else self.now + 0.05)
            while self.running and self.running[0].end <= self.now:
                self._finish(heapq.heappop(self.running))
        used = Counter()
        for run in self.runs:
            used[run.tenant] += max(min(run.end, until) - max(run.start, began), 0)
        return +used

    def _fill_threads(self):
        claimer = self.claimer
        claimer.scan_timer.want(self.now)
        while (room := self.threads - len(self.running)) and (
            self.freed or claimer.next_at(self.now) <= self.now
        ):
            claimer.fair_lanes.charge_running((run.claim for run in self.running), self.now)
            division, limit = claimer.plan(room, self.now)
            if not (division.ranges or division.keys or self.freed):
                continue
            call = claimer.request(division, limit, self.freed, {"default": None})
            self.freed = []
            call = call._replace(arguments=[self.name, False, *call.arguments[2:]])
            result = claims.receive(self.name, self.link.run(call)[0])
            claimer.record(division, limit, result, self.now)
            if result.admit_result:
                claimer.cursors.add_hints(result.admit_result.hints)
            for claim in result.claims:
                self._start(claim._replace(receipt=Receipt(self.name, None, self.now)))

    def _start(self, claim):
        [tenant, seconds, _], _ = json.loads(claim.payload)
        self.runs.append(run := Run(self.now + seconds, claim.id, self.now, tenant, claim))
        heapq.heappush(self.running, run)

    def _finish(self, run):
        success = Success(run.id, run.claim.number, 0, int((run.end - run.start) * 1e6), None)
        settled = outcomes.settle(self.link, [success])
        self.claimer.on_hints(settled.hints, self.now)
        self.freed += run.claim.keys.split("\n") if run.claim.keys else []
        self.claimer.unfinished -= 1
        self.claimer.fair_lanes.settle([Report(run.claim, success)])
