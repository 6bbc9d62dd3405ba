"""An atomic step promises exactly once, which it can keep only in djbus's database."""

from contextlib import closing, suppress

import pytest
from django.db import connection, connections
from django.db.backends.postgresql.base import DatabaseWrapper
from psycopg import sql

from djbus import testing
from djbus.exceptions import StepError
from djbus.models import DeadJob, Step
from tests.project.models import Note
from tests.steps.tasks import enqueue, note, notes
from tests.support.jobs import returned

pytestmark = pytest.mark.django_db(transaction=True)
TABLE = Note._meta.db_table


@pytest.fixture(autouse=True)
def _shop(transactional_db):
    """A second alias, whose transactions are its own although it has the same tables."""
    with closing(DatabaseWrapper({**connection.settings_dict}, "shop")) as shop:
        shop.connect()
        connections["shop"], connections.settings["shop"] = shop, shop.settings_dict
        yield
        del connections["shop"], connections.settings["shop"]


def write(*_):
    note("here")
    Note.objects.using("shop").create(text="there")


def swallow():
    with suppress(Exception):
        write()


def run(query):
    connections["shop"].cursor().execute(query)


def test_write_to_another_database_is_refused_with_nothing_written():
    insert = f"INSERT INTO {TABLE} (text) VALUES ('')"
    for job in (
        lambda job: job.atomic_step("it", write),
        lambda job: job.atomic_step("it", swallow),
        lambda job: job.atomic_step("it", run, f"/* why */ WITH a AS (SELECT 1) {insert}"),
        lambda job: job.atomic_step("it", run, sql.SQL(insert)),
        lambda job: job.each("it", [1, 2], write),
    ):
        result = enqueue(job)
        with pytest.raises(StepError, match="'it' writes to the database 'shop'"):
            testing.drain()
        assert DeadJob.objects.get(id=result.id).cause == "step_error"
        assert (notes(), Step.objects.filter(state="done").count()) == ([], 0)


def test_reads_and_steps_that_promise_less_may_use_another_database():
    def job(job):
        job.step("plain", write)
        job.each("pages", [1], write, atomic=False)
        job.atomic_step("lock", run, f"SELECT '; DELETE' FROM {TABLE} FOR UPDATE")
        return job.atomic_step("read", Note.objects.using("shop").count)

    result = enqueue(job)
    testing.drain()
    assert returned(result) == 4
