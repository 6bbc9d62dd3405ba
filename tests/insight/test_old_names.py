"""A search finds a task that has not run lately."""

from datetime import timedelta

import pytest
from django.db.models import Q
from django.utils import timezone

import djbus
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import filters
from djbus.models import Declaration, FinishedJob, Job
from tests.project.tasks import noop
from tests.support.databases import query

FINISH_ALL = """
    SELECT djbus_finish_jobs('expired', array_agg(id ORDER BY id), NULL, NULL, NULL, NULL)
    FROM djbus_job
"""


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


@pytest.mark.parametrize("known_from", ["a declaration", "nothing but the old job"])
def test_short_name_finds_a_finished_job_in_the_middle_of_the_history(db, known_from):
    rare = djbus.enqueue_many(djbus.job(noop) for _ in range(2002))[0]
    query(FINISH_ALL)
    path, then = "shop.tasks.close_the_year", timezone.now() - timedelta(days=300)
    FinishedJob.objects.filter(pk=rare).update(task=path)
    if known_from == "a declaration":
        Declaration.objects.create(
            digest="d", kind="task", key=path, definition={}, introduced_at=then, in_force=True
        )
    else:
        FinishedJob.objects.filter(pk=rare).update(finished_at=then)

    with reading() as snapshot:
        for typed in ({"q": "The_Year", "names_only": True}, {"task": "close_the_year"}):
            found = FinishedJob.objects.filter(filters.read(snapshot, typed).where())
            assert [str(job.pk) for job in found] == [rare]


@pytest.mark.parametrize("earlier_tallies", [0, 2000])
def test_short_name_finds_a_finished_job_that_no_scheduler_has_counted(db, earlier_tallies):
    rare = djbus.enqueue_many(djbus.job(noop) for _ in range(2002))[0]
    Job.objects.filter(pk=rare).update(task="shop.tasks.close_the_year")
    query(
        "INSERT INTO djbus_tally (at, queue, task, outcome, jobs)"
        " SELECT now(), 'default', 'a.task', 'expired', 1 FROM generate_series(1, %s)",
        [earlier_tallies],
    )
    query(FINISH_ALL)

    with reading() as snapshot:
        chosen = filters.read(snapshot, {"task": "close_the_year"})
        assert [str(job.pk) for job in FinishedJob.objects.filter(chosen.where())] == [rare]
