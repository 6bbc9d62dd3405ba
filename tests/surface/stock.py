"""Work of each kind that a project may have stored when it upgrades."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import djbus
from djbus import testing
from djbus.models import FinishedJob
from tests.cli.console import bus
from tests.support.databases import query
from tests.workflows.tasks import collect, give

TYPED = {"z": Decimal("1.10"), "a": [UUID(int=7), datetime(2026, 1, 2, 3, tzinfo=UTC)], "é": 1e300}
RESULTS = [
    "finished", TYPED, "delayed", "limited", "needed", ["needed"], "member", "callback",
    "second attempt", "scheduled", {"order": 7},
]  # fmt: skip


@djbus.task(max_attempts=1)
def dies_once():
    if not dies_once.func.is_mended:
        raise ConnectionError("down")
    return "second attempt"


def receive(event):
    return event.payload


def store():
    give.enqueue("finished")
    dies_once.func.is_mended = False
    dies_once.enqueue()
    testing.drain(raise_errors=False)

    give.enqueue(TYPED)
    backoff = djbus.Backoff(1, 2, 0.5)
    give.using(delay=timedelta(hours=1), backoff=backoff, retry_on=(OSError,)).enqueue("delayed")
    give.using(
        unique=djbus.Unique("{value}"),
        concurrency=djbus.Concurrency(2, key="{value}"),
        rate_limit=djbus.RateLimit(5, per=1),
        ordered=djbus.Ordered("{value}"),
        labels={"shop": "7"},
    ).enqueue("limited")
    collect.using(after=give.enqueue("needed")).enqueue()
    with djbus.batch(on_success=djbus.job(give, "callback")):
        give.enqueue("member")
    djbus.schedule("yearly", djbus.job(give.using(backoff=backoff), "scheduled"), "0 0 1 1 *")
    djbus.publish("stock.taken", {"order": 7})


def finish():
    """The results of all that `store` left, in a fixed order."""
    dies_once.func.is_mended = True
    for words in (["dlq", "retry", "--all", "--yes"], ["recurring", "run", "yearly"]):
        outcome = bus(*words)
        assert outcome.code == 0, outcome.err
    testing.drain(scheduled=True)
    ids = FinishedJob.objects.values_list("id", flat=True)
    return sorted((give.get_backend().get_result(str(job)).return_value for job in ids), key=repr)


def tables():
    return [
        name for (name,) in query("SELECT tablename FROM pg_tables WHERE tablename ~ '^djbus_'")
    ]
