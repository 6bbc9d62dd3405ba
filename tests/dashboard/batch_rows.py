"""Batches for the pages to show, whose counts agree with their members."""

from collections import Counter
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from djbus.models import Batch, DeadJob, FinishedJob, Job
from tests.support.databases import query


def batch(name="Import", members=(), *, inside=None, tasks=None, **fields):
    """`members` are ids of jobs, and `tasks` has that of each callback. Gives its id."""
    now = timezone.now()
    usual = {"total": 0, "succeeded": 0, "dead": 0, "dropped": 0, "fired": {}, "marks": []}
    usual |= {"created_at": now - timedelta(minutes=2), "is_sealed": True, "lineage": []}
    callbacks = {kind: {"task": task} for kind, task in (tasks or {}).items()}
    [(number,)] = query("SELECT nextval('djbus_job_id_seq')")
    row = Batch.objects.create(
        id=number, name=name, parent=inside, callbacks=callbacks, **usual | fields
    )
    row.lineage = [row.id, *(Batch.objects.get(pk=inside).lineage if inside else [])]
    row.save()
    join(row.id, members)
    return row.id


def join(number, members):
    counts = Counter()
    for name, jobs in (
        ("pending", Job.objects),
        ("dead", DeadJob.objects),
        ("succeeded", FinishedJob.objects.filter(outcome="succeeded")),
        ("dropped", FinishedJob.objects.exclude(outcome="succeeded")),
    ):
        counts[name] = jobs.filter(id__in=members).update(batch=number)
    counts["total"] = counts.total()
    del counts["pending"]
    around = Batch.objects.filter(id__in=Batch.objects.get(pk=number).lineage)
    around.update(**{name: F(name) + count for name, count in counts.items()})


def newest():
    """The newest outermost batch, which is made if there is none."""
    row = Batch.objects.filter(parent=None).order_by("id").last()
    return row.id if row else batch()
