"""Asking a question changes nothing for whoever asked."""

from contextlib import nullcontext

import pytest
from django.db import connection, transaction
from django.test import TestCase

import djbus
from djbus.exceptions import JobNotFound
from djbus.insight.base.snapshot import reading
from djbus.models import Job
from tests.project.models import Note
from tests.support.databases import connect, query
from tests.tasks.samples import echo, notes


class PlainTestCase(TestCase):
    def test_questions_see_uncommitted_jobs_and_leave_the_transaction_as_it_was(self):
        query("SET LOCAL work_mem = '5MB'")
        Note.objects.create(text="before")
        with self.captureOnCommitCallbacks() as hooks:
            transaction.on_commit(print)
            job, before = echo.enqueue(), query("SHOW ALL")

            assert (djbus.why(job).code, djbus.health().verdict) == ("no_worker", "stalled")
            with pytest.raises(JobNotFound):
                djbus.why(0)

        Note.objects.create(text="after")
        assert (query("SHOW ALL"), notes(), hooks[0]) == (before, ["before", "after"], print)


@pytest.mark.django_db(transaction=True)
def test_questions_leave_the_session_and_its_transaction_as_they_were():
    for block in (nullcontext, transaction.atomic):
        with block():
            job, before = echo.enqueue(), query("SHOW ALL")
            assert (djbus.why(job).code, djbus.health().verdict) == ("no_worker", "stalled")
            assert query("SHOW ALL") == before

    transaction.set_autocommit(False)
    try:
        assert djbus.why(echo.enqueue()).facts["ahead"] == 2
        transaction.commit()
    finally:
        transaction.rollback()
        transaction.set_autocommit(True)
    assert (Job.objects.count(), connection.in_atomic_block) == (3, False)


@pytest.mark.django_db(transaction=True)
def test_snapshot_does_not_see_what_commits_meanwhile():
    echo.enqueue()
    with reading() as snapshot, connect() as other:
        other.execute("DELETE FROM djbus_job")

        assert snapshot.rows("SELECT count(*) FROM djbus_job") == [(1,)]
