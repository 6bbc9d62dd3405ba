"""A database with something in every state, and with names that strain a layout."""

import math
from datetime import timedelta
from types import SimpleNamespace

from django.utils import timezone

import djbus
from djbus.models import FailedEvent, Process, Release, Rollout, Rollup, Series, TaskRevision
from tests.browser import tasks
from tests.dashboard import batch_rows, entry_rows, event_rows, rows
from tests.dashboard.entry_rows import DAILY, NOOP
from tests.project.tasks import mark, noop
from tests.support.jobs import dead, returned
from tests.support.waiting import wait_for

LONG_QUEUE = "partner_webhooks_for_the_european_wholesale_market_second_generation"
LONG_KEY = "rebuild_the_search_index_of_every_regional_subsidiary_after_the_merger"
REGRESSED = tasks.charge.module_path


def fill(runbus):
    _history()
    groups = {"web": {"queues": ["default", "mail"]}}
    host = runbus(DJBUS={"LEASE": 300, "REVISION": "4f2a9c1", "WORKERS": groups})
    djbus.pause("mail", "SMTP is down", by="ana")
    long_task = tasks.reconcile_the_ledgers_of_every_regional_subsidiary_with_the_head_office
    jobs = SimpleNamespace(
        paused=noop.using(queue_name="mail").enqueue(),
        unserved=noop.using(queue_name=LONG_QUEUE).enqueue(),
        scheduled=noop.using(run_after=timezone.now() + timedelta(hours=3)).enqueue(),
        succeeded=mark.enqueue("a result"),
        cancelled=noop.using(queue_name="mail").enqueue(),
        dead=tasks.charge.using(labels={"store": "north"}).enqueue(7, token="hidden"),
        retrying=long_task.enqueue("unbroken" * 40),
        running=tasks.export_orders.enqueue(),
    )
    djbus.cancel(jobs.cancelled.id)
    returned(jobs.succeeded)
    dead(jobs.dead)
    wait_for(FailedEvent.objects.filter(job_id=jobs.retrying.id).exists)
    wait_for(Process.objects.filter(progress__has_key=str(jobs.running.id)).exists)
    # Its rows stay for the length of the lease, and nothing changes them under the test.
    host.kill()
    _silent_process()
    jobs.blocked = keys()
    entries("4f2a9c1", jobs.succeeded.id, jobs.running.id, jobs.dead.id)
    jobs.event = events()
    fleet(jobs.running.id)
    rows.log(jobs.running.id)
    jobs.batch = batches(jobs)
    return jobs


def batches(jobs):
    """One in each status. Gives one that has callbacks and inner batches."""
    tasks = dict.fromkeys(["on_success", "on_failure", "on_finish"], rows.TASK)
    done = {"finished_at": rows.ago(minutes=1), "total": 1200}
    batch_rows.batch("Thumbnails", succeeded=1200, **done)
    batch_rows.batch("", succeeded=300, dropped=900, cancelled_by="ana", **done)
    batch_rows.batch("Price list", [jobs.dead.id], succeeded=1200, **done)
    marks = [[rows.ago(seconds=25).timestamp(), 380], [rows.ago(seconds=9).timestamp(), 396]]
    members = [jobs.paused.id, jobs.retrying.id, jobs.running.id, rows.job("dead")]
    outer = batch_rows.batch(
        "Spring catalogue", members, tasks=tasks, total=400, succeeded=400, marks=marks
    )
    batch_rows.batch(LONG_KEY, [jobs.scheduled.id, jobs.cancelled.id], inside=outer)
    return outer


def events():
    """Gives one with a dead delivery."""
    event_rows.register(f"crm.subscribers.{LONG_KEY}", f"orders.{LONG_KEY}", "orders.paid")
    event_rows.publish(f"orders.{LONG_KEY}", event_id=LONG_KEY)
    return event_rows.some()


def fleet(running):
    """Workers in each unusual condition, and a stack that was asked for."""
    limits = {"max_jobs": 10_000, "max_memory_mb": 512, "max_lifetime": 3600}
    usual = {"supervisor": Process.objects.get(role="scheduler").supervisor, "revision": "4f2a9c1"}
    usual |= {"setup": limits, "attempts": 1240, "memory": 310 << 20, "queues": ["pdf"]}
    rows.process(**usual, group="pdf", condition="stalled")
    rows.process(**usual, group="pdf", condition="quiet", wish="quiet", wished_by="ana")
    stack = '  File "shop/tasks.py", line 12, in export_orders\n    write(order)'
    Process.objects.update(stacks={str(running): stack}, stacks_at=rows.ago())


def keys():
    """Each kind of key, held and waited for. Gives a job that waits for a slot."""
    worker = Process.objects.filter(role="worker").first().id
    rows.locks(worker, LONG_KEY)
    rows.jobs(2, "running", process=worker, concurrency="shop:7", size=2)
    return rows.jobs(4, "blocked", concurrency="shop:7", size=2)[-1]


def entries(revision, succeeded, running, died):
    """Deploy and recurring entries in each state that an open gate allows."""
    charge = {"task": tasks.charge.module_path, "args": [7], "kwargs": {"token": "hidden"}}
    deploy = {
        "backfill_slugs": {**NOOP, "version": 2, "description": "Gives old products a slug."},
        "charge_arrears": charge,
        "notify_debtors": {**NOOP, "after": ["charge_arrears"]},
        "warm_cache": {"command": "check --tag models", "every_deploy": True},
        LONG_KEY: NOOP,
    }
    recurring = {
        "digest": {**charge, "schedule": "0 8 * * MON-FRI", "timezone": "America/Los_Angeles"},
        "export": {**NOOP, "schedule": "every 5 min", "overlap": False, "description": "To S3."},
        "sessions": {"command": "clearsessions", "schedule": "@daily", "missed": "skip"},
        LONG_KEY: DAILY,
    }
    entry_rows.declare(revision, deploy, recurring)
    djbus.schedule("report:42", djbus.job(mark, "report"), "15 */6 1,15 * *")
    rows.process("web", revision=revision)
    Rollout.objects.update_or_create(
        id=1,
        defaults={"uniform": revision, "settled": revision, "rollovers": 3}
        | {"checked_at": rows.ago(), "uniform_since": rows.ago(minutes=20)},
    )
    for kind, off in (("deploy", "warm_cache"), ("recurring", "sessions")):
        entry_rows.disable(kind, off)
        entry_rows.fail(kind, LONG_KEY)
    long_ago = {"outcome": "succeeded", "at": rows.ago(days=9), "finished_at": rows.ago(days=9)}
    entry_rows.deployed("warm_cache", 404, "rollover 2", "b81d07e", **long_ago)
    entry_rows.deployed("backfill_slugs", succeeded, "version 2", revision)
    entry_rows.deployed("charge_arrears", died, revision=revision)
    entry_rows.ticked("digest", died, by="ana", tick=None)
    entry_rows.ticked("digest", skipped="missed", first_tick=rows.ago(days=2))
    entry_rows.ticked("export", running)
    entry_rows.ticked("export", skipped="overlap", behind=running)


def _silent_process():
    process = Process.objects.get(role="supervisor")
    process.id, process.host = "web-2:7:0", "web-2"
    process.beat_at -= timedelta(minutes=6)
    process.save(force_insert=True)


def _history():
    now = timezone.now().replace(second=0, microsecond=0)
    Release.objects.create(at=now - timedelta(minutes=20), revision="b81d07e")
    for revision, minutes, failed in (("b81d07e", 20, 2), ("4f2a9c1", 1, 64)):
        at = now - timedelta(minutes=minutes)
        counts = {"succeeded": 100 - failed, "failed": failed, "first_failures": failed}
        TaskRevision.objects.create(
            **{"task": REGRESSED, "revision": revision, "first_at": at, "last_at": at, **counts},
            **{"first_attempts": 100, "run_seconds": 9, "runs": {50: 100 - failed}, "latest": []},
        )
    rollups, series = [], []
    for ago in range(1, 60):
        minute = {"span": 60, "start": now - timedelta(minutes=ago)}
        jobs, troubled = round(90 + 40 * math.sin(ago / 5)), 12 < ago < 20
        rollups.append(
            Rollup(
                **minute,
                queue="default",
                task=tasks.charge.module_path,
                succeeded=jobs,
                failed=25 if troubled else ago % 3,
                dead=6 * troubled,
                dropped=ago % 7 == 0,
                timed_runs=jobs,
                run_seconds=jobs / 4,
                longest_run=2,
            )
        )
        series.append(Series(**minute, kind="depth", bucket=0, value=jobs * (1 + 3 * troubled)))
        series += [
            Series(**minute, kind=kind, bucket=bucket + step + ago % 2 + 2 * troubled, value=count)
            for kind, bucket in (("run", 52), ("wait", 42))
            for step, count in ((0, 90), (3, 7), (5, 3))
        ]
    Rollup.objects.bulk_create(rollups)
    Series.objects.bulk_create(series)
