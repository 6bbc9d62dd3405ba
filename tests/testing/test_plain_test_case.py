"""Jobs inside the transaction of a `django.test.TestCase`."""

import pytest
from django.db import DataError, IntegrityError, connection, transaction
from django.test import TestCase

import djbus
from djbus import testing
from tests.project.models import Note
from tests.support.databases import query
from tests.tasks.samples import note, notes, run


@djbus.task
def read():
    return notes()


@djbus.task
async def read_async():
    return [each.text async for each in Note.objects.all()]


@djbus.task(max_attempts=1)
def break_a_query(through_the_orm):
    if through_the_orm:
        Note.objects.create(text=None)
    query("SELECT 1 / 0")


@djbus.task
def follow_up_on_commit():
    with transaction.atomic():
        transaction.on_commit(lambda: note.enqueue("followed up"))


class PlainTestCase(TestCase):
    @classmethod
    def setUpTestData(cls):
        Note.objects.create(text="uncommitted")

    def test_job_sees_uncommitted_rows(self):
        for task in (read, read_async, read.using(atomic=True)):
            assert run(task.enqueue()).return_value == ["uncommitted"]

    def test_connection_survives_a_database_error_in_a_task(self):
        session = connection.connection
        for atomic in (False, True):
            for through_the_orm, error in [(True, IntegrityError), (False, DataError)]:
                result = break_a_query.using(atomic=atomic).enqueue(through_the_orm)
                with pytest.raises(error):
                    testing.drain()
                assert run(result).errors[0].exception_class is error

        assert (connection.connection, notes()) == (session, ["uncommitted"])

    def test_jobs_own_commit_hooks_run_but_not_the_tests(self):
        transaction.on_commit(lambda: Note.objects.create(text="the test's hook"))
        follow_up_on_commit.enqueue()
        testing.drain()

        assert notes() == ["uncommitted", "followed up"]

    def test_job_enqueued_on_commit_runs_once_django_runs_the_hooks(self):
        with self.captureOnCommitCallbacks(execute=True):
            note.enqueue("at once")
            transaction.on_commit(lambda: note.enqueue("on commit"))
        testing.drain()

        assert notes() == ["uncommitted", "at once", "on commit"]

    def test_drain_leaves_the_sessions_settings_as_they_were(self):
        before = query("SHOW ALL")
        note.using(atomic=True, delay=1).enqueue("ran")
        testing.advance(1)

        assert (testing.drain(), query("SHOW ALL")) == (1, before)
