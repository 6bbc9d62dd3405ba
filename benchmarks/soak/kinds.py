"""The kinds of job, and what is promised of each. The tasks and the checker both read this."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    atomic: bool = False
    is_async: bool = False
    # For each key: how many may run at once, and how many may start in `PER` seconds.
    slots: int | None = None
    rate: int | None = None
    ordered: bool = False
    unique: bool = False
    # It ends as a dead job.
    doomed: bool = False
    # It ends as a cancelled job.
    cancelled: bool = False
    # It takes every kind of step.
    steps: bool = False
    # The kind of job that its run or its death enqueues.
    sequel: str | None = None


PER = 2.0

KINDS = {
    "plain": Kind(),
    "coroutine": Kind(is_async=True),
    "flaky": Kind(),
    "doomed": Kind(doomed=True, sequel="handler"),
    "handler": Kind(atomic=True),
    "atomic": Kind(atomic=True),
    "parent": Kind(atomic=True, sequel="child"),
    "child": Kind(),
    "concurrent": Kind(slots=2),
    "rated": Kind(rate=10),
    "crowded": Kind(atomic=True, slots=1, rate=10),
    "unique": Kind(unique=True),
    "ordered": Kind(ordered=True),
    "member": Kind(),
    "callback": Kind(atomic=True),
    "dependant": Kind(),
    "delivery": Kind(),
    "booking": Kind(atomic=True, ordered=True),
    "relayed": Kind(atomic=True, ordered=True),
    "overdue": Kind(atomic=True, slots=1),
    "stopped": Kind(atomic=True, cancelled=True),
    "withdrawn": Kind(cancelled=True),
    "stepper": Kind(steps=True),
    "async_stepper": Kind(is_async=True, steps=True),
    "herald": Kind(atomic=True),
    "called": Kind(),
    "cancelled_parent": Kind(cancelled=True),
    "cancelled_child": Kind(atomic=True, cancelled=True),
    "shared": Kind(),
    "shared_concurrent": Kind(atomic=True, slots=2),
    "shared_ordered": Kind(ordered=True),
    "paused": Kind(),
    "item": Kind(),
    "atomic_item": Kind(atomic=True),
    # The first makes the call of its chunk raise, and the second has an exception as its outcome.
    "poison": Kind(doomed=True),
    "rejected": Kind(doomed=True),
    "spare": Kind(),
    "hostage": Kind(atomic=True, slots=1, ordered=True),
    "tick": Kind(atomic=True),
    "deploy": Kind(atomic=True),
}

# The alias whose outbox the hosts relay.
OUTBOX = "shop"
SUBSCRIBERS = ("delivery", "booking")
EVERY_SECOND = {"cron": "* * * * * *", "interval": "every 1s"}

# Other jobs publish these events: as a wait begins, during it, and in a transaction held open.
HERALDS = ("racing", "during", "held")
# The payload that each `receive` of a job must give, in order.
RECEIVED = {"before": "before", **{one: one for one in HERALDS}, "timeout": None, "after": "after"}
CHILDREN = ("first", "second")
# The length of a backfill.
ROWS = 12
CHUNK_SIZE = 5
# The fair key that is paused until the faults are over.
PAUSED_KEY = "on-hold"
# Every host serves these queues. Only the standby host, which waits this long, serves others.
QUEUES = ("default", "mail", "reports")
STANDBY = 0.25


def topic_of(token: str) -> str:
    return f"steps.{token}"


def deploy_entries(revision: str) -> dict[str, dict[str, object]]:
    return {
        "once": {"version": "1"},
        "versioned": {"version": revision},
        "always": {"every_deploy": True, "after": ["versioned"]},
    }


def deploy_token(key: str, revision: str) -> str:
    return f"deploy/{key}" if key == "once" else f"deploy/{key}/{revision}"


def tick_token(key: str, epoch: float) -> str:
    return f"tick/{key}/{int(epoch)}"
