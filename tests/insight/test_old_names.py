"""A search finds a task that has not run lately."""

from django.db.models import Q
from django.utils import timezone

import djbus
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import filters
from djbus.models import Declaration, Job
from tests.project.tasks import noop


def test_part_of_a_name_finds_a_job_in_the_middle_of_a_long_backlog(db):
    rare = djbus.enqueue_many(djbus.job(noop) for _ in range(4001))[2000]
    Job.objects.filter(pk=rare).update(task="shop.tasks.send_receipt")

    with reading() as snapshot:
        for typed in ({"q": "Receipt", "names_only": True}, {"task": "send_receipt"}):
            found = Job.objects.filter(filters.read(snapshot, typed).where())
            assert [str(job.pk) for job in found] == [rare]
        assert not Job.objects.filter(filters.read(snapshot, {"task": "receipt"}).where())


def test_path_of_a_declared_task_is_matched_exactly_so_that_an_index_serves(db):
    path = "shop.tasks.close_the_year"
    Declaration.objects.create(
        digest="d",
        kind="task",
        key=path,
        definition={},
        introduced_at=timezone.now(),
        in_force=True,
    )

    with reading() as snapshot:
        assert filters.read(snapshot, {"task": path}).conditions == {"task": Q(task=path)}
