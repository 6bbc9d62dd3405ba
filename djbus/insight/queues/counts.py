"""How many jobs each queue has in each state, and the longest that one has waited."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.queues import reads

LIVE_STATES = ("ready", "scheduled", "retrying", "blocked", "running")
STATES = (*LIVE_STATES, "dead")
# The cause that the metrics report, by the kind of key that a job waits on.
BLOCKERS = {
    "concurrency": "concurrency",
    "rate": "rate",
    "line": "concurrency_and_rate",
    "order": "order",
    "task": "paused_task",
    "after": "dependency",
}
# Counting stops at this many jobs of each state.
MOST_JOBS = 100_000
MOST_QUEUES = 500

# Each part follows an index. Scheduled jobs share theirs with retries.
_OTHERS = """
    SELECT part, queue, state, blocker, count(*), min(since) FROM (
        (
            SELECT 'scheduled', j.queue, j.state, '', j.run_at FROM djbus_job j
            WHERE j.state IN ('scheduled', 'retrying') ORDER BY j.run_at LIMIT %(most)s
        ) UNION ALL (
            SELECT 'retrying', j.queue, j.state, '', j.run_at FROM djbus_job j
            WHERE j.state = 'retrying' ORDER BY j.run_at LIMIT %(most)s
        ) UNION ALL (
            SELECT 'blocked', j.queue, j.state, split_part(j.waits_on, ':', 1), j.run_at
            FROM djbus_job j WHERE j.state = 'blocked'
            ORDER BY j.waits_on, j.position LIMIT %(most)s
        ) UNION ALL (
            SELECT 'running', j.queue, j.state, '', j.claimed_at FROM djbus_job j
            WHERE j.state = 'running' ORDER BY j.process LIMIT %(most)s
        ) UNION ALL (
            SELECT 'dead', d.queue, 'dead', '', NULL FROM djbus_deadjob d
            ORDER BY d.finished_at DESC LIMIT %(most)s
        )
    ) parts (part, queue, state, blocker, since) GROUP BY 1, 2, 3, 4
"""


@dataclass
class QueueCounts:
    """The number of jobs in one queue and their greatest age, by state."""

    jobs: Counter[str] = field(default_factory=Counter)
    # Seconds since the oldest fell due, or was claimed if it runs.
    ages: dict[str, float] = field(default_factory=lambda: dict.fromkeys(LIVE_STATES, 0.0))
    is_paused: bool = False

    def add(self, state: str, jobs: int, age: float) -> None:
        self.jobs[state] += jobs
        if state in self.ages:
            self.ages[state] = max(self.ages[state], age)


@dataclass(frozen=True)
class JobCounts:
    # The name "" stands for all queues past `MOST_QUEUES`.
    queues: dict[str, QueueCounts]
    blocked: Counter[str]
    # The states that may have more jobs than were counted.
    capped: set[str]


def read(snapshot: Snapshot) -> JobCounts:
    queues: dict[str, QueueCounts] = defaultdict(QueueCounts)
    blocked, seen, capped = Counter[str](), Counter[str](), set[str]()
    for name, queue in reads.read(snapshot).items():
        queues[name].is_paused = queue.pause is not None
    waiting = {
        name: one for name, one in reads.read(snapshot).items() if one.oldest or one.held_lanes
    }
    share = max(MOST_JOBS // max(len(waiting), 1), 1)
    for name, jobs in reads.count_ready(snapshot, waiting, share).items():
        # A queue that is deeper than its share of the cap has the scheduler's last count.
        depth = waiting[name].depth if jobs >= share else jobs
        queues[name].add("ready", max(jobs, depth), waiting[name].waited)
        if depth < jobs:
            capped.add("ready")
    for part, name, state, blocker, jobs, since in snapshot.rows(_OTHERS, {"most": MOST_JOBS}):
        seen[part] += jobs
        if part == state:
            queues[name].add(state, jobs, snapshot.age(since) if since else 0)
        if blocker in BLOCKERS:
            blocked[BLOCKERS[blocker]] += jobs
    capped |= {part for part, jobs in seen.items() if jobs >= MOST_JOBS}
    return JobCounts(_bounded(queues), blocked, capped)


def _bounded(queues: dict[str, QueueCounts]) -> dict[str, QueueCounts]:
    """Add up all but `MOST_QUEUES` queues, which are ranked by longest wait and then by jobs."""
    ranked = sorted(
        queues, key=lambda name: (-queues[name].ages["ready"], -queues[name].jobs.total(), name)
    )
    kept = {name: queues[name] for name in sorted(ranked[:MOST_QUEUES])}
    for counts in (queues[name] for name in ranked[MOST_QUEUES:]):
        rest = kept.setdefault("", QueueCounts())
        for state, jobs in counts.jobs.items():
            rest.add(state, jobs, counts.ages.get(state, 0))
    return kept
