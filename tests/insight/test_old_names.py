"""A search finds a task that has not run lately."""

import djbus
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import filters
from djbus.models import Job
from tests.project.tasks import noop


def test_part_of_a_name_finds_a_job_in_the_middle_of_a_long_backlog(db):
    rare = djbus.enqueue_many(djbus.job(noop) for _ in range(4001))[2000]
    Job.objects.filter(pk=rare).update(task="shop.tasks.send_receipt")

    with reading() as snapshot:
        for typed in ({"q": "Receipt", "names_only": True}, {"task": "send_receipt"}):
            found = Job.objects.filter(filters.read(snapshot, typed).where())
            assert [str(job.pk) for job in found] == [rare]
        assert not Job.objects.filter(filters.read(snapshot, {"task": "receipt"}).where())
