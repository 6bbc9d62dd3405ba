"""Rows for the pages to show, in any state, without a worker. No task named here exists."""

import json
from datetime import timedelta
from itertools import count

from django.db import connections
from django.utils import timezone

from djbus import conf
from djbus.limits import names
from djbus.models import (
    Activity,
    DeadJob,
    FailedEvent,
    FairKey,
    FinishedJob,
    Job,
    JobLog,
    Lock,
    Process,
    Queue,
    Release,
    Rollup,
    Series,
    TaskPause,
)
from tests.dashboard import batch_rows, entry_rows, event_rows

TASK = "shop.tasks.send"
ERROR = "builtins.TimeoutError"
LIVE = ("ready", "scheduled", "retrying", "running", "blocked")
OUTCOMES = ("succeeded", "cancelled", "discarded", "expired")
STATES = (*LIVE, *OUTCOMES, "dead")
_serial = count(1)


def ago(**amount):
    return timezone.now() - timedelta(**amount)


def _ids(many):
    with connections[conf.current().database].cursor() as cursor:
        sequence = "pg_get_serial_sequence('djbus_job', 'id')"
        cursor.execute(f"SELECT nextval({sequence}) FROM generate_series(1, %s)", [many])
        return [number for (number,) in cursor.fetchall()]


def _keys(state, fields):
    """Takes the limits out of `fields`. A blocked job waits on the first of its keys."""
    kinds = [kind for kind in ("order", "concurrency", "rate", "unique") if kind in fields]
    keys = {kind: names.of(kind, fields.pop(kind)) for kind in kinds}
    if state == "blocked" and not keys:
        keys = {"concurrency": "concurrency:shop:7"}
    if not keys:
        return {}
    shared = [name for kind, name in keys.items() if kind != "unique"]
    Lock.objects.bulk_create(
        [Lock(name=name, unfinished=False) for name in shared], ignore_conflicts=True
    )
    own = {"limits": {**keys, "size": fields.pop("size", 1), "count": 100, "per": 60}}
    if state in LIVE:
        own |= {"unique_key": keys.get("unique"), "order_key": keys.get("order")}
    if state == "dead":
        own["order_key"] = keys.get("order")
    if state == "running":
        own["slot_key"] = keys.get("concurrency")
    return own | ({"waits_on": shared[0]} if state == "blocked" else {})


def jobs(many, state="ready", *, args=(), kwargs=None, **fields):
    """Gives their ids, oldest first. A key is given by its kind, as `concurrency="shop:7"`."""
    then, tried = ago(seconds=30), int(state in ("retrying", "succeeded", "dead"))
    shared = {
        **{"task": TASK, "queue": "mail", "payload": json.dumps([args, kwargs or {}])},
        **{"enqueued_at": then, "run_at": then, "priority": 0, "redrives": 0},
        **{"claim": tried, "attempts": tried, "max_attempts": 5},
        **_keys(state, fields),
    }
    error = {"error_class": ERROR, "message": "too slow"}
    if state in LIVE:
        model, own = Job, {"state": state, "crashes": 0}
        if state == "running":
            own |= {"process": "web-1:1:a", "claimed_at": then}
        if state in ("scheduled", "retrying"):
            own["run_at"] = ago(hours=-1)
    elif state == "dead":
        model, own = DeadJob, {"cause": "exhausted", "finished_at": then, **error}
    else:
        model, own = FinishedJob, {"outcome": state, "finished_at": then}
    if state in ("succeeded", "dead"):
        own |= {"started_at": then, "last_started_at": then, "process": "web-1:1:a"}
    made = [model(id=number, **{**shared, **own, **fields}) for number in _ids(many)]
    for row in made if state in ("ready", "blocked") else ():
        row.position = (100 << 52) + row.id
    for row in made if shared.get("slot_key") else ():
        row.slot = row.id
    model.objects.bulk_create(made)
    if state in ("retrying", "dead"):
        said = {name: fields.get(name, value) for name, value in error.items()}
        FailedEvent.objects.bulk_create(_failure(row, **said) for row in made)
    return [row.id for row in made]


def job(state="ready", **fields):
    return jobs(1, state, **fields)[0]


def _failure(row, error_class, message):
    return FailedEvent(
        **{"job_id": row.id, "claim": 1, "attempt": 1, "spent": True, "redrives": 0},
        **{"started_at": ago(seconds=32), "failed_at": ago(seconds=30)},
        **{"task": row.task, "queue": row.queue, "process": row.process or "web-1:1:a"},
        error_class=error_class,
        message=message,
        traceback=f"Traceback (most recent call last):\n{error_class}: {message}",
    )


def state_of(number):
    for model, field in ((Job, "state"), (FinishedJob, "outcome")):
        if row := model.objects.filter(pk=number).first():
            return getattr(row, field)
    return DeadJob.objects.get(pk=number) and "dead"


def process(role="worker", **fields):
    pid = next(_serial)
    usual = {
        **{"id": f"web-1:{pid}:b", "host": "web-1", "pid": pid, "ready": True, "draining": False},
        **{"lease": timedelta(minutes=10), "started_at": ago(hours=1), "beat_at": ago()},
        **({"threads": 4, "queues": ["*"]} if role == "worker" else {"threads": 0}),
    }
    return Process.objects.create(role=role, **{**usual, **fields})


def figures(task=TASK, queue="mail", **age):
    """1,200 attempts that succeeded and 34 that failed, in the rollups of both spans."""
    for span in (60, 3600):
        when = {"span": span, "start": ago(**(age or {"minutes": 5}))}
        counts = {"succeeded": 1200, "failed": 30, "dead": 4, "dropped": 0, "timed_runs": 1234}
        times = {"run_seconds": 1851, "longest_run": 9.5}
        Rollup.objects.create(queue=queue, task=task, **when, **counts, **times)
        for kind, bucket in (("run", 60), ("wait", 50), ("depth", 0)):
            Series.objects.create(kind=kind, bucket=bucket, value=1234, **when)


def locks(process, key="shop:7", task="shop.tasks.print"):
    """A held key of each kind, and a paused task, with a job that waits for each."""
    job("running", process=process, concurrency=key, unique=key)
    job("dead", order=key)
    for state in ("scheduled", "succeeded"):
        job(state, concurrency=key)
    for kind in ("concurrency", "rate", "order"):
        job("blocked", **{kind: key})
    TaskPause.objects.create(name=task, paused_at=ago(hours=1), paused_by="ana", pause_reason=key)
    job("blocked", task=task, limits=None, waits_on=names.of_task(task))


def log(job_id):
    first = [[1200, "INFO", "shop.tasks", "Sending <b>7</b>"], [1900, "stdout", "", "x" * 40]]
    last = [[8000, "WARNING", "shop.tasks", "Slow"], [9000, "ERROR", "shop.tasks", "No\n  reply"]]
    counts = {"claim": 1, "attempt": 1, "redrives": 0, "jobs": 1, "written": 1238, "left_out": 1234}
    lines = json.dumps([first, last])
    JobLog.objects.create(job_id=job_id, claimed_at=ago(minutes=1), lines=lines, **counts)


def everything():
    """Something for each part of each page. Gives a job's id for each state."""
    supervisor = process("supervisor")
    process("scheduler", supervisor=supervisor.id)
    facts = {"memory": 2**27, "job_rate": 1234.5, "failure_rate": 0.25, "revision": "v2"}
    worker = process(supervisor=supervisor.id, queues=["mail", "empty"], **facts)
    locks(worker.id)
    ids = {state: job(state, args=[1], labels={"shop": "7"}) for state in STATES}
    log(ids["running"])
    Job.objects.filter(state="running").update(process=worker.id)
    worker.progress = {str(ids["running"]): [1234.5, 5000, "resizing"]}
    worker.save()
    Queue.objects.create(name="pdf", paused_at=ago(hours=2), paused_by="ana", pause_reason="Down")
    Activity.objects.create(at=ago(hours=2), by="ana", action="pause", facts={"queue": "pdf"})
    FairKey.objects.create(name="fair:north", weight=4, paused_at=ago(hours=2), paused_by="ana")
    Release.objects.create(at=ago(minutes=10), revision="v2")
    figures()
    entry_rows.some(ids)
    event_rows.some()
    for kind in entry_rows.MODELS:
        entry_rows.omit(kind, "warm")
    members = [ids[state] for state in ("ready", "running", "succeeded", "dead")]
    batch_rows.batch(members=members, tasks={"on_success": TASK})
    process(supervisor=supervisor.id, queues=["empty"], condition="quiet", wish="quiet")
    return ids
