"""A database with something in every state, and with names that strain a layout."""

import math
from datetime import timedelta
from types import SimpleNamespace

from django.utils import timezone

import djbus
from djbus.models import FailedEvent, Process, Release, Rollup, Series
from tests.browser import tasks
from tests.project.tasks import mark, noop
from tests.support.jobs import dead, returned
from tests.support.waiting import wait_for

LONG_QUEUE = "partner_webhooks_for_the_european_wholesale_market_second_generation"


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
    return jobs


def _silent_process():
    process = Process.objects.get(role="supervisor")
    process.id, process.host = "web-2:7:0", "web-2"
    process.beat_at -= timedelta(minutes=6)
    process.save(force_insert=True)


def _history():
    now = timezone.now().replace(second=0, microsecond=0)
    Release.objects.create(at=now - timedelta(minutes=20), revision="b81d07e")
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
