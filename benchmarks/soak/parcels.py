"""Parcels: what one transaction enqueues, drawn from the seed, and the jobs that it then owes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

import djbus
from benchmarks.soak import chunk_tasks, step_tasks, tasks
from benchmarks.soak.kinds import (
    CHILDREN,
    HERALDS,
    KINDS,
    OUTBOX,
    PAUSED_KEY,
    QUEUES,
    SUBSCRIBERS,
    topic_of,
)
from benchmarks.soak.ledger import Call

_FREE = ("plain",) * 18 + ("atomic",) * 3 + ("coroutine", "coroutine", "flaky", "parent")


@dataclass
class Parcel:
    name: str
    random: Random
    calls: list[Call] = field(default_factory=list)
    # Run in the transaction, in order.
    steps: list[Callable[[], object]] = field(default_factory=list)
    deduplicated: dict[str, int] = field(default_factory=dict)
    # By token, the ids of the jobs that may end without a run.
    numbered: dict[str, int] = field(default_factory=dict)
    # The alias of its transaction.
    alias: str = "default"

    def call(self, kind: str, key: str = "", after: tuple[str, ...] = (), due: bool = True) -> Call:
        self.calls.append(call := Call(f"{self.name}.{len(self.calls)}", kind, key, after, due))
        if sequel := KINDS[kind].sequel:
            self.calls.append(Call(f"{call.token}/{sequel}", sequel, after=(call.token,)))
        return call

    def job(self, call: Call, **options: Any) -> djbus.JobSpec:
        draw = self.random
        queue = "spare" if call.kind == "spare" else draw.choice(QUEUES)
        options |= {"queue_name": queue, "priority": draw.choice((0, 0, 0, 5))}
        if draw.random() < 0.02:
            options["delay"] = 0.2
        # Jobs with keys take long enough to overlap, should their limits let them.
        seconds = draw.uniform(0.002, 0.012) if call.key else 0
        seconds = 0.2 if draw.random() < 0.005 else seconds
        task = getattr(tasks, call.kind).using(**options)
        return djbus.job(task, call.token, call.key, seconds)

    def in_bulk(self, calls: list[Call]) -> None:
        self.steps.append(partial(djbus.enqueue_many, [self.job(call) for call in calls]))

    def singly(self, call: Call) -> None:
        def step() -> None:
            result = job.task.enqueue(*job.args)
            if result.duplicate:
                self.deduplicated[call.token] = int(result.id)

        job = self.job(call)
        self.steps.append(step)

    def some(self, most: int) -> range:
        return range(self.random.randint(2, most))

    def key(self, kind: str, keys: int) -> str:
        # Order between transactions that overlap is unspecified, so no two producers share one.
        owner = self.name.partition("-")[0] if KINDS[kind].ordered else ""
        return f"{kind}-{owner}{self.random.randrange(keys)}"


def free(parcel: Parcel) -> None:
    parcel.in_bulk([parcel.call(parcel.random.choice(_FREE)) for _ in parcel.some(200)])


def single(parcel: Parcel) -> None:
    for kind in ("plain", "atomic", "doomed", "spare"):
        parcel.singly(parcel.call(kind))


def keyed(kind: str, keys: int, most: int, parcel: Parcel) -> None:
    key = parcel.key(kind, keys)
    parcel.in_bulk([parcel.call(kind, key) for _ in parcel.some(most)])


def shared(parcel: Parcel) -> None:
    """Jobs of several fair keys, of which one is paused, and fair jobs that have limits too."""
    calls = [parcel.call("shared", parcel.key("shared", 20)) for _ in parcel.some(40)]
    parcel.in_bulk([*calls, parcel.call("paused", PAUSED_KEY)])
    for kind in ("shared_concurrent", "shared_ordered"):
        keyed(kind, 4, 12, parcel)


def chunked(parcel: Parcel) -> None:
    """For each task, the items of two keys in one queue, with a bad item of each sort."""
    for kind in ("item", "atomic_item"):
        keys = [parcel.key(kind, 6) for _ in range(2)]
        sorts = [kind] * parcel.random.randint(8, 24) + ["poison", "rejected"]
        parcel.random.shuffle(sorts)
        calls = [parcel.call(sort, parcel.random.choice(keys)) for sort in sorts]
        task = getattr(chunk_tasks, kind).using(queue_name=parcel.random.choice(QUEUES))
        items = [{"token": call.token, "kind": call.kind, "key": call.key} for call in calls]
        parcel.steps.append(partial(djbus.enqueue_many, [djbus.job(task, one) for one in items]))


def unique(parcel: Parcel) -> None:
    # There are more calls than keys, so some are deduplicated. The keys are locks, so they are
    # sorted to prevent a deadlock.
    for key in sorted(parcel.key("unique", 4) for _ in range(6)):
        parcel.singly(parcel.call("unique", key))


def batch(parcel: Parcel, *, fails: bool = False) -> None:
    def step() -> None:
        with djbus.batch(parcel.name, **callbacks):
            djbus.enqueue_many(jobs)

    members = [parcel.call(parcel.random.choice(("member", "atomic"))) for _ in parcel.some(20)]
    members += [parcel.call("doomed")] if fails else []
    after = tuple(member.token for member in members)
    jobs = [parcel.job(member) for member in members]
    callbacks = {
        name: parcel.job(parcel.call("callback", after=after, due=due))
        for name, due in {"on_finish": True, "on_success": not fails, "on_failure": fails}.items()
    }
    parcel.steps.append(step)


def graph(parcel: Parcel) -> None:
    """Each job comes after up to three earlier ones, which makes chains, fan-ins and fan-outs."""

    def step() -> None:
        results = {}
        for call, job in jobs.items():
            after = [results[token] for token in call.after]
            task = job.task.using(after=after) if after else job.task
            results[call.token] = task.enqueue(*job.args)

    calls = [parcel.call("plain"), parcel.call("atomic")]
    for _ in parcel.some(8):
        needed = parcel.random.sample(calls, parcel.random.randint(1, min(3, len(calls))))
        calls.append(parcel.call("dependant", after=tuple(call.token for call in needed)))
    jobs = {call: parcel.job(call) for call in calls}
    parcel.steps.append(step)


def events(parcel: Parcel) -> None:
    key = parcel.key("booking", 8)
    tokens = [f"{parcel.name}.event{number}" for number in parcel.some(12)]
    parcel.calls += [Call(f"{one}/{kind}", kind, key) for one in tokens for kind in SUBSCRIBERS]
    published = [("soak.sold", {"token": token, "key": key}) for token in tokens]
    parcel.steps.append(partial(djbus.publish_many, published))


def outbox(parcel: Parcel) -> None:
    key, parcel.alias = parcel.key("relayed", 8), OUTBOX
    calls = [parcel.call("relayed", key) for _ in parcel.some(12)]
    published = [("outbox.sold", {"token": call.token, "key": key}) for call in calls]
    parcel.steps.append(partial(djbus.publish_many, published, using=OUTBOX))


def cancelled(parcel: Parcel) -> None:
    """The script cancels one job as it runs and one as it waits, which takes a dependant along."""

    def step() -> None:
        first = tasks.stopped.enqueue(tokens[0])
        second = tasks.withdrawn.using(delay=86_400).enqueue(tokens[1])
        third = tasks.withdrawn.using(after=second).enqueue(tokens[2])
        parcel.numbered.update(
            zip(tokens, (int(one.id) for one in (first, second, third)), strict=True)
        )

    tokens = [parcel.call(kind).token for kind in ("stopped", "withdrawn", "withdrawn")]
    parcel.steps.append(step)


def steppers(parcel: Parcel) -> None:
    for kind in ("stepper", "async_stepper"):
        token = parcel.call(kind).token
        parcel.calls += [Call(f"{token}/{moment}", "herald") for moment in HERALDS]
        parcel.calls += [Call(f"{token}/{child}", "called") for child in CHILDREN]
        parcel.steps.append(partial(getattr(step_tasks, kind).enqueue, token))
        parcel.steps.append(partial(djbus.publish, topic_of(token), "before"))


def cancelled_parent(parcel: Parcel) -> None:
    def step() -> None:
        parcel.numbered[token] = int(step_tasks.cancelled_parent.enqueue(token).id)

    token = parcel.call("cancelled_parent").token
    parcel.calls += [Call(f"{token}/{child}", "cancelled_child") for child in CHILDREN]
    parcel.steps.append(step)


def hostages(parcel: Parcel) -> None:
    """The first is held. The second waits on its keys, and shows if they are freed too soon."""
    calls = [parcel.call("hostage", parcel.name) for _ in range(2)]
    jobs = [djbus.job(tasks.hostage, call.token, call.key, 0) for call in calls]
    parcel.steps.append(partial(djbus.enqueue_many, jobs))


DECK: tuple[Callable[[Parcel], None], ...] = (
    *[free] * 3,
    single,
    partial(keyed, "concurrent", 4, 40),
    partial(keyed, "rated", 24, 30),
    partial(keyed, "crowded", 16, 16),
    partial(keyed, "ordered", 8, 30),
    shared,
    chunked,
    unique,
    batch,
    partial(batch, fails=True),
    graph,
    events,
    outbox,
    partial(keyed, "overdue", 8, 2),
    cancelled,
    *[steppers] * 2,
    cancelled_parent,
)
