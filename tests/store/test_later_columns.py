"""A later release may add a column of any name to any table while this release's routines run."""

import json
import re

import pytest

import djbus
from djbus import testing
from djbus.db import Call, routines
from djbus.db.caller import Caller
from djbus.limits import breakers
from djbus.models import Breaker, DeadJob, DeployTaskRun, FinishedJob, Job, RecurringTaskRun
from djbus.store import claims, moves
from djbus.store.fleet import processes
from djbus.store.rows import JobRow, Template
from djbus.tasks import registry
from tests.limits.desk import Desk
from tests.support.databases import query
from tests.surface import stock
from tests.workflows.tasks import give

# A word that is not the name of a function.
WORD = re.compile(r"\b[a-z_][a-z0-9_]*\b(?!\()")
COLUMNS = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass"
ROW = JobRow(Template(give.module_path, "default", 0, 1, None, None, None, None), "[[1],{}]", None)


@djbus.task(max_attempts=1)
def fail(*args):
    raise ConnectionError


def unfit(event):
    pass


def add_columns():
    """Give each table a column for every word of the statements that use it.

    Nothing can compare or sort a `refcursor`, so a statement that picks up such a column fails.
    A table can have only 1,600 columns, so it cannot have the words of all statements.
    """
    code = re.sub("--.*", "", "".join(routines.definitions("public").values()))
    statements = [set(WORD.findall(statement)) for statement in code.split(";")]
    for table in stock.tables():
        names = {"later_addition"}.union(*(words for words in statements if table in words))
        names -= {name for (name,) in query(COLUMNS, [table])}
        added = [f"""ADD "{name}" refcursor NOT NULL DEFAULT '?'""" for name in sorted(names)]
        query(f"ALTER TABLE {table} {', '.join(added)}")


def call(routine, *arguments):
    [rows] = Caller().run(Call(routine, arguments))
    return rows


def drain():
    testing.drain(scheduled=True, raise_errors=False)


@pytest.fixture
def subscribe():
    subscribers = []
    yield lambda function, *topics, **options: subscribers.append(
        djbus.subscribe(*topics, **options)(function)
    )
    for subscriber in subscribers:
        registry.forget(subscriber)


def use_limits():
    limited = give.using(concurrency=djbus.Concurrency(1), rate_limit=djbus.RateLimit(1, 60, "key"))
    jobs = djbus.enqueue_many([djbus.job(limited, number) for number in range(3)])
    for on_conflict in ("keep", "keep", "replace"):
        give.using(unique=djbus.Unique("key", "started", on_conflict)).enqueue(1)
    djbus.enqueue_many([djbus.job(give.using(unique=djbus.Unique()), 2)] * 2)
    drain()
    assert Job.objects.filter(pk__in=jobs, state="blocked").count() == 2

    ordered, worker = give.using(ordered=djbus.Ordered("key")), Desk()
    djbus.enqueue_many([djbus.job(ordered, number) for number in range(3)])
    [second] = worker.finish(*worker.claim())
    assert moves.release(Caller(), "order:key", second.id)
    worker.finish(*worker.finish(second))


def use_workflows():
    failing = fail.using(on_failure=give).enqueue(1)
    dependant = give.using(after=[give.enqueue(1), failing]).enqueue(2)
    with djbus.batch(on_finish=djbus.job(give, 1)) as batch, djbus.batch():
        give.using(delay=3600).enqueue(1)
    call("lock_batch", batch.id)
    batch.cancel()
    drain()
    assert call("batch_counts", [int(batch.id)])
    assert len(call("connected_jobs", failing.id)) == 1
    call("recheck_dependants", "")
    djbus.discard(failing)
    drain()
    assert FinishedJob.objects.get(pk=dependant.id).outcome == "cancelled"


def use_operators_moves():
    job = int(give.using(delay=3600).enqueue(1).id)
    assert moves.run_now(Caller(), [job]) == [job]
    assert call("replace_job", job, json.dumps(ROW.as_json()))
    drain()
    assert moves.copy(Caller(), [job])
    drain()


def use_breakers(settings):
    settings.DJBUS = {"BREAKER": {"per": "queue", "failures": 1, "pause": 30}}
    fail.enqueue()
    drain()
    give.enqueue(1)
    assert testing.drain() == 0
    query("UPDATE djbus_breaker SET open_until = now()")
    assert testing.drain() == 1
    assert not Breaker.objects.exists()
    breakers.close_all(Caller())


def use_processes():
    worker = processes.Registration("host:1:a", None, "supervisor", "host", 1, "revision")
    processes.beat(Caller(), [worker], 600)
    give.enqueue(1)
    [claim] = Desk(name="lost").claim()
    for routine in ("store_progress", "store_stacks"):
        call(routine, worker.id, "{}")
    assert call("pending_commands", [worker.id]) == []
    assert [row[0] for row in call("orphaned_jobs", 0, 10)] == [claim.id]
    assert [row[0] for row in call("jobs_of_process", "lost", None)] == [claim.id]
    assert call("current_claims", [claim.id]) == [(claim.id, claim.number)]
    assert claims.outstanding(Caller(), ["lost"])[1]
    call("lock_for_atomic", claim.id, 600)
    Desk().finish(claim)


def use_entries():
    entry = {"digest": "d", "kind": "deploy", "key": "migrate", "definition": {}}
    call("declare", "host", "project", "revision", 600, json.dumps([entry]))
    assert call("renew_manifest", "host", 600) == [(True,)]
    for routine in ("reconcile", "deploy_sync", "recurring_sync", "sync_subscribers_digest"):
        call(routine)
    call("deploy_gate", "revision")
    row = ROW._replace(extras=ROW.extras._replace(watcher="deploy"))
    call("deploy_fire", "migrate", "1", "revision", None, None, json.dumps(row.as_json()), None)
    drain()
    call("deploy_record_endings")
    call("deploy_state", json.dumps({"migrate": "1"}))
    assert DeployTaskRun.objects.get().outcome == "succeeded"

    djbus.schedule("hourly", djbus.job(give, 1), "0 * * * *")
    for _ in range(2):
        testing.advance(3600)
        drain()
    assert RecurringTaskRun.objects.filter(key="hourly", outcome="succeeded").exists()
    djbus.unschedule("hourly")


def use_events_and_streams(subscribe):
    subscribe(unfit, "unfit", unique=djbus.Unique("{event.payload[missing]}"))
    djbus.publish("unfit", {})
    assert DeadJob.objects.filter(cause="unfit_event").exists()
    call("record_relay", "outbox", [], "", 0)
    call("subscribers_in_force")

    call("stream_send", "shop", "message", "text", False, "key", 0)
    [(newest, _)] = call("stream_place", 600, False)
    assert call("stream_touched", newest - 1) == [("shop",)]
    assert len(call("stream_read", ["shop"], newest - 1, newest, 1000)) == 2
    call("stream_position", 0)
    call("stream_states", [1])


def use_upkeep():
    testing.advance(100 * 86_400)
    call("fingerprint_dead", 0)
    call("discard_dead", 0, 100)
    call("prune_statistics", 100)
    call("track_vacuum_lag")
    call("keep_sequences")
    assert not DeadJob.objects.exists()


@pytest.mark.django_db
def test_routines_run_on_tables_with_a_column_for_each_of_their_words(subscribe, settings):
    """It is one test, because adding the columns takes most of its time."""
    add_columns()

    subscribe(stock.receive, "stock.#")
    stock.store()
    assert stock.finish() == sorted(stock.RESULTS, key=repr)
    use_limits()
    use_workflows()
    use_operators_moves()
    use_processes()
    use_entries()
    use_events_and_streams(subscribe)
    use_upkeep()
    drain()
    use_breakers(settings)
