"""What the limits promise, with no waiting lists, wake-ups or locks."""

import math
from dataclasses import dataclass, field

SIZES = {"one": 1, "two": 2, "three": 3}
# Time passes in thousands of seconds, so the test's own running time decides nothing.
TICK = 1000
PER = 2500
LATER = 1500


@dataclass
class ModelJob:
    id: int
    task: str
    queue: str
    priority: int
    slots: str | None
    discards: bool
    rate: str | None
    order: str | None
    skips: bool
    due: float
    expires: float
    tenant: str | None
    state: str = "waiting"
    claim: int = 0
    # The kinds of key that an operator has taken from it.
    released: set[str] = field(default_factory=set)

    @property
    def rank(self):
        return -self.priority, self.id


class Model:
    def __init__(self):
        self.now = 0
        self.jobs = {}
        self.starts = []
        # When each pause ends, by queue, task or fair key.
        self.pauses = {}

    def those(self, *states):
        return [job for job in self.jobs.values() if job.state in states]

    def is_paused(self, name):
        return self.pauses.get(name, -math.inf) > self.now

    def holders(self, key):
        running = self.those("running")
        return [job for job in running if job.slots == key and "slot" not in job.released]

    def turn(self, key):
        line = [
            job
            for job in self.jobs.values()
            if job.order == key
            and "order" not in job.released
            and not (job.state == "dead" and job.skips)
        ]
        return min(line, key=lambda job: (job.state != "running", job.id), default=None)

    def must_precede(self, waiter, job):
        """Whether `job` may not pass this waiter. Fair jobs of one priority take turns instead."""
        if waiter.expires <= self.now or self.is_paused(waiter.tenant):
            return False
        # Among fair jobs, one that runs again waits for a new turn even if it has no fair key.
        comes_back = waiter.claim and any(one.tenant for one in self.jobs.values())
        if waiter.tenant or job.tenant or comes_back:
            return waiter.priority > job.priority
        return waiter.rank < job.rank

    def obstacle(self, job):
        """Why the job may not start now, if anything stops it."""
        recent = [key for key, at in self.starts if key == job.rate and at > self.now - PER]
        obstacles = {
            "not waiting": job.state != "waiting",
            "not due": job.due > self.now,
            "expired": job.expires <= self.now,
            "paused": any(map(self.is_paused, (job.queue, job.task, job.tenant))),
            "order": job.order and "order" not in job.released and self.turn(job.order) is not job,
            "concurrency": job.slots and len(self.holders(job.slots)) >= SIZES[job.slots],
            "rate": job.rate and len(recent) >= SIZES[job.rate],
        }
        return next((name for name, applies in obstacles.items() if applies), None)

    def start(self, job, claim):
        job.state, job.claim = "running", claim
        job.released.discard("slot")
        self.starts.append((job.rate, self.now))
