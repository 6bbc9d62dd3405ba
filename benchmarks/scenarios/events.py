"""What events cost: deliveries beside plain jobs, and publishing among idle subscribers."""

import time
from functools import partial
from statistics import median

import djbus
from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, times
from benchmarks.timed_drain import Drain, median_rate, time_drain
from benchmarks.trial import Trial

TOPIC = "orders.eu.paid"
# Those of `benchmarks.project.subscribers`.
SUBSCRIBERS = 4
EVENTS = 25_000
PUBLISHES = 2_000
WARM_UP = 20
BYSTANDERS = 1_000
# Each goes some way with the topic before it fails to match.
NEAR_MISSES = ("orders.eu.step{}", "orders.*.step{}", "orders.#.step{}", "#.step{}.#")
SHARE_OF_PLAIN = 0.7
MOST_TIMES_THE_COST = 2


def drain_jobs(events: int, trial: Trial) -> Drain:
    trial.fill(events * SUBSCRIBERS)
    return time_drain(trial, events * SUBSCRIBERS)


def drain_deliveries(events: int, trial: Trial) -> Drain:
    djbus.publish_many((TOPIC, number * SUBSCRIBERS) for number in range(events))
    trial.settle()
    return time_drain(trial, events * SUBSCRIBERS)


def ignore(event: object) -> None: ...


def publish(events: int, bystanders: int, trial: Trial) -> float:
    """Seconds for each event, with subscribers that are both in this code and registered."""
    # These need the settings, which only a trial's interpreter has.
    from djbus.db.caller import Caller
    from djbus.events import routes, subscribers
    from djbus.runtime import manifest
    from djbus.tasks import registry

    registry.discover()
    for subscriber in subscribers.declared():
        registry.forget(subscriber)
    for n in range(bystanders):
        djbus.subscribe(NEAR_MISSES[n % len(NEAR_MISSES)].format(n), name=f"idle {n}")(ignore)
    manifest.declare(Caller(), "benchmark", "", 3600, list(routes.declarations()))

    for number in range(WARM_UP):
        djbus.publish(TOPIC, number)
    began = time.monotonic()
    for number in range(events):
        djbus.publish(TOPIC, number)
    cost = (time.monotonic() - began) / events
    if len(routes.current().registered) != bystanders or trial.contender.waiting():
        raise TrialError(f"There should be {bystanders:,} subscribers, and no delivery.")
    return cost


def run(plan: Plan) -> Report:
    if "djbus" not in plan.contenders:
        return Report([])
    events, rows, targets = plan.size(EVENTS), [], []
    for entry in (Entry("djbus", processes) for processes in plan.processes):
        drains = plan.compare(
            [entry], partial(drain_jobs, events), partial(drain_deliveries, events)
        )
        plain, rate = (median_rate(results[entry]) for results in drains)
        rows.append(
            [str(entry.processes), f"{events * SUBSCRIBERS:,}", f"{plain:,.0f}", f"{rate:,.0f}"]
        )
        name = f"deliveries to {SUBSCRIBERS} subscribers, {entry.sizing}"
        wanted = f"{SHARE_OF_PLAIN:.0%} of the plain rate"
        targets.append(Target(name, wanted, f"{rate / plain:.0%}", rate >= SHARE_OF_PLAIN * plain))
    draining = Table("Deliveries", ["processes", "jobs", "plain jobs/s", "deliveries/s"], rows)

    entry, crowds = Entry("djbus"), (0, BYSTANDERS)
    trials = plan.compare([entry], *(partial(publish, plan.size(PUBLISHES), n) for n in crowds))
    alone, among = costs = [median(results[entry]) for results in trials]
    rows = [[f"{n:,}", f"{1 / cost:,.0f}"] for n, cost in zip(crowds, costs, strict=True)]
    columns = ["subscribers that do not match", "events/s"]
    name = f"publishing among {BYSTANDERS:,} subscribers that do not match"
    wanted = f"under {MOST_TIMES_THE_COST}x the cost with none"
    targets.append(Target(name, wanted, times(among, alone), among < MOST_TIMES_THE_COST * alone))
    return Report([draining, Table("Publishing, in autocommit", columns, rows)], targets)
