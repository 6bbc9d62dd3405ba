"""Enqueueing is part of the caller's transaction, whatever kind of connection it has."""

from contextlib import suppress
from datetime import UTC, datetime

import pytest
from django.db import connection, transaction

import djbus
from djbus import testing
from djbus.models import Job
from tests.support.databases import another_database, connect, default_database
from tests.tasks.framework import TaskResultDoesNotExist
from tests.tasks.samples import echo, fail, note, notes, plain_echo, run

pytestmark = pytest.mark.django_db(transaction=True)


def enqueue_in_every_way():
    return [echo.enqueue().id, plain_echo.enqueue().id, *djbus.enqueue_many([djbus.job(echo)])]


def committed():
    with connect() as session:
        return [str(id) for (id,) in session.execute("SELECT id FROM djbus_job ORDER BY id")]


def test_jobs_appear_to_others_at_the_commit():
    with transaction.atomic():
        ids = enqueue_in_every_way()
        assert committed() == []

    assert committed() == ids


def test_rollback_takes_the_jobs_with_it():
    with suppress(KeyError), transaction.atomic():
        ids = enqueue_in_every_way()
        raise KeyError

    assert committed() == []
    with pytest.raises(TaskResultDoesNotExist):
        echo.get_result(ids[0])


def test_rolled_back_savepoint_takes_only_its_own_jobs():
    with transaction.atomic():
        before = enqueue_in_every_way()
        with suppress(KeyError), transaction.atomic():
            enqueue_in_every_way()
            raise KeyError
        after = enqueue_in_every_way()

    assert committed() == before + after


def test_manual_transaction_decides_too():
    transaction.set_autocommit(False)
    try:
        enqueue_in_every_way()
        transaction.rollback()
        ids = enqueue_in_every_way()
        assert committed() == []
        transaction.commit()
    finally:
        transaction.rollback()
        transaction.set_autocommit(True)

    assert committed() == ids


def test_job_can_be_enqueued_from_on_commit():
    ids = []
    with transaction.atomic():
        ids += enqueue_in_every_way()
        transaction.on_commit(lambda: ids.extend(enqueue_in_every_way()))

    assert len(ids) == 6
    assert committed() == ids


@pytest.mark.parametrize("prepare_threshold", [None, 0])
def test_everything_works_with_server_side_binding(prepare_threshold):
    options = {"server_side_binding": True, "prepare_threshold": prepare_threshold}
    with another_database(default_database(OPTIONS=options)):
        assert "ServerBinding" in type(connection.cursor().cursor).__name__
        busy = echo.using(priority=3, keep=86_400, labels={"a": "%s"}, delay=1)
        single = busy.enqueue("100% 'sure'")
        later = note.using(run_after=datetime(2200, 1, 1, tzinfo=UTC), atomic=True)
        djbus.enqueue_many([djbus.job(busy), djbus.job(later, "later")])
        dead = run(fail.using(max_attempts=2).enqueue(), scheduled=True)
        djbus.redrive(dead)
        djbus.discard(dead)
        testing.advance(10)

        assert djbus.wait(single).return_value == "100% 'sure'"
        assert (notes(), Job.objects.count()) == (["later"], 0)
