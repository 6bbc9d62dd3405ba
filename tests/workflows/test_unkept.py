"""A job with `keep=0` that has no row counts as succeeded only where its result proves that."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

import djbus
from djbus import testing
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import JobNotFound
from djbus.models import FinishedJob
from tests.support.databases import query
from tests.tasks.samples import echo

pytestmark = pytest.mark.django_db(transaction=True)
unkept = echo.using(keep=0)


def counts(result):
    """The pickle has all that another process would have."""
    try:
        echo.using(after=pickle.loads(pickle.dumps(result))).enqueue()
    except JobNotFound:
        return False
    return True


def elsewhere(function, *args):
    def call():
        try:
            return function(*args)
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_each_savepoint_has_its_own_fate():
    def enqueued(rolls_back):
        with transaction.atomic():
            result = unkept.enqueue()
            transaction.set_rollback(rolls_back)
        return result

    with transaction.atomic():
        undone, kept = enqueued(True), enqueued(False)
        assert not elsewhere(counts, kept)
        assert testing.drain() == 1
        assert (counts(undone), counts(kept)) == (False, True)
    assert (counts(undone), counts(kept)) == (False, True)


def test_transaction_that_is_managed_by_hand():
    transaction.set_autocommit(False)
    try:
        undone = unkept.enqueue()
        transaction.rollback()
        committed = unkept.enqueue()
        transaction.commit()
    finally:
        transaction.set_autocommit(True)
    testing.drain()
    assert (counts(undone), counts(committed)) == (False, True)


def test_job_that_an_old_snapshot_cannot_see_has_not_succeeded():
    with transaction.atomic():
        query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        query("SELECT 1")
        assert not counts(elsewhere(unkept.enqueue))
        assert not counts(elsewhere(transaction.atomic(lambda: unkept.enqueue())))


def test_cancelled_job_never_counts_once_retention_has_deleted_it(settings):
    settings.DJBUS = {"KEEP_FINISHED": 0}
    cancelled = unkept.enqueue()
    djbus.cancel(cancelled)
    Caller().run(Call("prune_jobs", [0, 10]))

    assert not FinishedJob.objects.exists()
    assert not counts(cancelled)
