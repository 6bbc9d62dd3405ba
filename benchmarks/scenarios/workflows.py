"""What it costs for jobs to wait for jobs: a batch, a fan-in and a chain."""

import time
from functools import partial
from statistics import median
from typing import Any

from django.db import transaction

import djbus
from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial

JOBS = 100_000
NARROW_FAN = 10_000
LINKS = 5_000
SHARE_OF_PLAIN = 0.7
# How much more each job of the wide fan may cost than each of the narrow one.
MOST_GROWTH = 1.25
LINK_RATE = 1200


def _tasks() -> Any:
    # It needs the settings, which only a trial's interpreter has.
    from benchmarks.project import tasks

    return tasks


def plain(jobs: int, trial: Trial) -> Drain:
    trial.fill(jobs)
    return time_drain(trial, jobs)


def batch(jobs: int, trial: Trial) -> Drain:
    with djbus.batch(on_success=djbus.job(_tasks().noop, jobs)):
        trial.contender.enqueue_many(range(jobs))
    trial.settle()
    return _ending_with_the_last(trial, jobs + 1)


def fan_in(jobs: int, trial: Trial) -> float:
    """Seconds for each job of the fan, with the enqueue of the last and its reading of results."""
    ids = djbus.enqueue_many(djbus.job(_tasks().noop, number) for number in range(jobs))
    began = time.monotonic()
    _tasks().gather.using(after=ids).enqueue(jobs)
    enqueueing = time.monotonic() - began
    trial.settle()
    return enqueueing / jobs + 1 / _ending_with_the_last(trial, jobs + 1).rate


def chain(links: int, trial: Trial) -> Drain:
    before = []
    with transaction.atomic():
        for number in range(links):
            before = [_tasks().noop.using(after=before).enqueue(number)]
    trial.settle()
    drain = time_drain(trial, links, shared=False)
    if [start.number for start in trial.ledger.starts()] != list(range(links)):
        raise TrialError("The links of the chain did not start in order.")
    return drain


def _ending_with_the_last(trial: Trial, jobs: int) -> Drain:
    drain = time_drain(trial, jobs)
    if trial.ledger.starts()[-1].number != jobs - 1:
        raise TrialError("The job that waits for all the others did not start last.")
    return drain


def run(plan: Plan) -> Report:
    if "djbus" not in plan.contenders:
        return Report([])
    jobs, narrow, links = map(plan.size, (JOBS, NARROW_FAN, LINKS))
    rows, targets = [], []
    for entry in (Entry("djbus", processes) for processes in plan.processes):
        sized = [(plain, jobs), (batch, jobs), (chain, links), (fan_in, narrow), (fan_in, jobs)]
        results = plan.compare([entry], *(partial(measure, size) for measure, size in sized))
        *drains, narrow_fans, wide_fans = (result[entry] for result in results)
        plain_rate, batch_rate, link_rate = map(median_rate, drains)
        link_rates = [drain.rate for drain in drains[-1]]
        narrow_cost, wide_cost = median(narrow_fans), median(wide_fans)
        rates = (plain_rate, batch_rate, link_rate, 1 / narrow_cost, 1 / wide_cost)
        rows += [
            [measure.__name__.replace("_", "-"), str(entry.processes), f"{size:,}", f"{rate:,.0f}"]
            for (measure, size), rate in zip(sized, rates, strict=True)
        ]
        share, growth = batch_rate / plain_rate, wide_cost / narrow_cost
        targets += [
            Target(
                f"a batch of {jobs:,}, {entry.sizing}",
                f"{SHARE_OF_PLAIN:.0%} of the plain rate",
                f"{share:.0%}",
                share >= SHARE_OF_PLAIN,
            ),
            Target(
                f"a fan-in of {jobs:,}, {entry.sizing}",
                f"under {MOST_GROWTH}x the time per job of {narrow:,}",
                f"{growth:.2f}x",
                growth < MOST_GROWTH,
            ),
            Target(
                f"a chain, {entry.sizing}",
                f"{LINK_RATE:,} links/s",
                f"{link_rate:,.0f} links/s ({min(link_rates):,.0f} to {max(link_rates):,.0f})",
                link_rate >= LINK_RATE,
            ),
        ]
    return Report([Table("Workflows", ["work", "processes", "jobs", "jobs/s"], rows)], targets)
