"""How many jobs each queue has in each state, and the longest that one has waited."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.queues import reads

LIVE_STATES = ("ready", "scheduled", "retrying", "blocked", "running")
STATES = (*LIVE_STATES, "dead")
# By the kind of key that a job waits on.
BLOCKERS = {
    "concurrency": "concurrency",
    "rate": "rate",
    "line": "concurrency_and_rate",
    "order": "order",
    "task": "paused_task",
    "after": "dependency",
}
# Of each state.
MOST_JOBS = 100_000
MOST_QUEUES = 500

# Each part follows an index. Scheduled jobs share theirs with retries.
_OTHERS = """
    SELECT part, queue, state, blocker, count(*), min(since) FROM (
        (
            SELECT 'scheduled' AS part, queue, state, '' AS blocker, run_at AS since FROM djbus_job
            WHERE state IN ('scheduled', 'retrying') ORDER BY run_at LIMIT %(most)s
        ) UNION ALL (
            SELECT 'retrying', queue, state, '', run_at FROM djbus_job
            WHERE state = 'retrying' ORDER BY run_at LIMIT %(most)s
        ) UNION ALL (
            SELECT 'blocked', queue, state, split_part(waits_on, ':', 1), run_at FROM djbus_job
            WHERE state = 'blocked' ORDER BY waits_on, position LIMIT %(most)s
        ) UNION ALL (
            SELECT 'running', queue, state, '', claimed_at FROM djbus_job
            WHERE state = 'running' ORDER BY process LIMIT %(most)s
        ) UNION ALL (
            SELECT 'dead', queue, 'dead', '', NULL FROM djbus_deadjob
            ORDER BY finished_at DESC LIMIT %(most)s
        )
    ) parts GROUP BY 1, 2, 3, 4
"""


@dataclass
class Stock:
    """By state."""

    jobs: Counter[str] = field(default_factory=Counter)
    # Seconds since the oldest fell due, or was claimed if it runs.
    ages: dict[str, float] = field(default_factory=lambda: dict.fromkeys(LIVE_STATES, 0.0))
    is_paused: bool = False

    def add(self, state: str, jobs: int, age: float) -> None:
        self.jobs[state] += jobs
        if state in self.ages:
            self.ages[state] = max(self.ages[state], age)


@dataclass(frozen=True)
class Census:
    # The name "" stands for all queues past `MOST_QUEUES`.
    queues: dict[str, Stock]
    blocked: Counter[str]
    # The states that may have more jobs than were counted.
    capped: set[str]


def take(snapshot: Snapshot) -> Census:
    stocks: dict[str, Stock] = defaultdict(Stock)
    blocked, seen, capped = Counter[str](), Counter[str](), set[str]()
    for name, queue in reads.read(snapshot).items():
        stocks[name].is_paused = queue.pause is not None
    for queue, jobs, is_capped in _ready(snapshot):
        stocks[queue.name].add("ready", jobs, queue.waited)
        capped |= {"ready"} if is_capped else set()
    for part, name, state, blocker, jobs, since in snapshot.rows(_OTHERS, {"most": MOST_JOBS}):
        seen[part] += jobs
        if part == state:
            stocks[name].add(state, jobs, snapshot.age(since) if since else 0)
        if blocker in BLOCKERS:
            blocked[BLOCKERS[blocker]] += jobs
    capped |= {part for part, jobs in seen.items() if jobs >= MOST_JOBS}
    return Census(_bounded(stocks), blocked, capped)


def _ready(snapshot: Snapshot) -> Iterator[tuple[reads.QueueState, int, bool]]:
    """A queue that is deeper than its share has the depth that the scheduler last counted."""
    waiting = {name: one for name, one in reads.read(snapshot).items() if one.oldest}
    share = max(MOST_JOBS // max(len(waiting), 1), 1)
    for name, jobs in reads.count_ready(snapshot, waiting, share).items():
        queue = waiting[name]
        if jobs < share:
            yield queue, jobs, False
        else:
            yield queue, max(jobs, queue.depth), queue.depth < jobs


def _bounded(stocks: dict[str, Stock]) -> dict[str, Stock]:
    """Those with the longest wait keep their names, and then those with the most jobs."""
    ranked = sorted(
        stocks, key=lambda name: (-stocks[name].ages["ready"], -stocks[name].jobs.total(), name)
    )
    kept = {name: stocks[name] for name in sorted(ranked[:MOST_QUEUES])}
    for stock in (stocks[name] for name in ranked[MOST_QUEUES:]):
        rest = kept.setdefault("", Stock())
        for state, jobs in stock.jobs.items():
            rest.add(state, jobs, stock.ages.get(state, 0))
    return kept
