"""The figures in Prometheus's text format. Only a process that is scraped imports this."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from djbus import conf
from djbus.insight.base.reasons import Verdict
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.entries import deploys
from djbus.insight.health import verdict
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Fleet, Service
from djbus.insight.queues import counts
from djbus.insight.queues.counts import BLOCKERS, LIVE_STATES, STATES, JobCounts
from djbus.insight.statistics import totals
from djbus.insight.statistics.totals import OUTCOMES, Times, Totals
from djbus.tasks import registry
from djbus.telemetry.readings import Reader

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Buckets end at 2 ** n microseconds, 1 ms to 72 min. Tallies use the same, so counts are exact.
_DOUBLINGS = range(10, 33)
# The totals of any further queues are kept under the name "".
_MOST_QUEUES = 100


def _read(snapshot: Snapshot) -> list[Metric]:
    in_force = verdict.assess(snapshot).verdict
    verdicts = ((one, one == in_force) for one in get_args(Verdict))
    figures = snapshot.unless_locked(_figures) or []
    return [_gauge("verdict", "1 for the verdict in force.", "verdict", verdicts), *figures]


def _figures(snapshot: Snapshot) -> list[Metric]:
    # A scraper waits longer than a person does, so a brief lock need not cost it the figures.
    snapshot.rows("SET LOCAL lock_timeout = '5s'")
    owed = sum(one.status not in deploys.DONE for one in deploys.read(snapshot).entries)
    jobs, by_queue = counts.read(snapshot), totals.read(snapshot)
    # Totals are also empty while too many tallies wait, and a zero would then look like a reset.
    may_add_zeros = by_queue or not snapshot.rows("SELECT 1 FROM djbus_tally LIMIT 1")
    return [
        *_of_jobs(jobs),
        *_of_totals(by_queue, _unused(by_queue, jobs) if may_add_zeros else []),
        *_of_fleet(fleet.read(snapshot)),
        _gauge("deploy_tasks_owed", "Deploy tasks that have yet to succeed.", "", [(owed,)]),
    ]


# Nothing is cached, or behind a load balancer old figures could follow newer ones.
_metrics = Reader("metrics", _read)


def scrape() -> bytes:
    return generate_latest(_Bus())


class _Bus(Collector):
    def collect(self) -> Iterator[Metric]:
        found = _metrics() or []
        yield _gauge("database_up", "Whether the figures could be read.", "", [(bool(found),)])
        yield from found


def _gauge(name: str, text: str, labels: str, rows: Iterable[tuple[str | float, ...]]) -> Metric:
    """A row is a value for each of the labels, and then the figure."""
    family = GaugeMetricFamily(f"djbus_{name}", text, labels=labels.split())
    for *values, figure in rows:
        family.add_metric(list(map(str, values)), float(figure))
    return family


def _of_jobs(jobs: JobCounts) -> Iterator[Metric]:
    queues = jobs.queues.items()
    yield _gauge(
        "jobs",
        "Jobs that wait or run.",
        "queue state",
        ((name, state, one.jobs[state]) for name, one in queues for state in LIVE_STATES),
    )
    yield _gauge(
        "oldest_job_seconds",
        "Time since the oldest job fell due, or was claimed if it is running.",
        "queue state",
        ((name, state, one.ages[state]) for name, one in queues for state in LIVE_STATES),
    )
    yield _gauge(
        "blocked_jobs",
        "Blocked jobs, by what holds them.",
        "cause",
        ((cause, jobs.blocked[cause]) for cause in BLOCKERS.values()),
    )
    yield _gauge(
        "dead_jobs",
        "Jobs in the dead-letter queue.",
        "queue",
        ((name, one.jobs["dead"]) for name, one in queues),
    )
    yield _gauge(
        "count_capped",
        "Whether the state may have more jobs than were counted.",
        "state",
        ((state, state in jobs.capped) for state in STATES),
    )
    yield _gauge(
        "queue_paused",
        "Whether an operator or the breaker has paused the queue.",
        "queue",
        ((name, one.is_paused) for name, one in queues if name),
    )


def _unused(by_queue: Mapping[str, Totals], jobs: JobCounts) -> list[str]:
    """List the queues with no outcome yet. Prometheus sees a first death only as a rise from 0."""
    served = (queue for group in conf.current().workers for queue in group.queues)
    declared = (task.queue_name.strip() for task in registry.declared())
    known = dict.fromkeys([*jobs.queues, *(one for one in served if "*" not in one), *declared])
    unused = [queue for queue in known if queue and queue not in by_queue]
    room = max(_MOST_QUEUES - len(by_queue), 0)
    return unused[:room] + [""] * (len(unused) >= room and "" not in by_queue)


def _of_totals(by_queue: Mapping[str, Totals], unused: Iterable[str]) -> Iterator[Metric]:
    outcomes = CounterMetricFamily(
        "djbus_outcomes",
        "Jobs that ended, and as failed, attempts after which the job went on.",
        labels=["queue", "outcome"],
    )
    for queue, one in {**by_queue, **dict.fromkeys(unused, Totals())}.items():
        for outcome in OUTCOMES:
            outcomes.add_metric([queue, outcome], one.outcomes[outcome])
    yield outcomes
    runs = {queue: one.run for queue, one in by_queue.items()}
    yield _histogram("run_seconds", "How long attempts ran.", runs)
    waits = {queue: one.wait for queue, one in by_queue.items()}
    yield _histogram("wait_seconds", "How long jobs were ready before an attempt began.", waits)


def _histogram(name: str, text: str, by_queue: Mapping[str, Times]) -> Metric:
    family = HistogramMetricFamily(f"djbus_{name}", text, labels=["queue"])
    for queue, times in by_queue.items():
        buckets = [(str(2**n / 1e6), times.below(n)) for n in _DOUBLINGS]
        buckets.append(("+Inf", times.doublings.total()))
        family.add_metric([queue], buckets, times.microseconds / 1e6)
    return family


def _of_fleet(members: Fleet) -> Iterator[Metric]:
    groups = {
        group: Service([one for one in members.workers if one.group == group])
        for group in sorted({one.group for one in members.workers})
    }
    yield _gauge(
        "threads",
        "Threads of the workers that take jobs.",
        "group",
        ((name, one.threads) for name, one in groups.items()),
    )
    yield _gauge(
        "busy_threads",
        "Those of them that hold a job.",
        "group",
        ((name, one.threads - one.idle) for name, one in groups.items()),
    )
    processes = Counter({("worker", "up"): 0, ("scheduler", "up"): 0})
    processes.update((one.role, one.status) for one in members.members)
    rows = ((*labels, n) for labels, n in sorted(processes.items()))
    yield _gauge("processes", "Processes of the whole fleet.", "role status", rows)
