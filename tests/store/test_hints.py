import math
import time

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

import djbus
from djbus.models import Job
from djbus.store import hints
from djbus.store.hints import Hints
from tests.project.tasks import mark, noop
from tests.support.databases import connect
from tests.support.waiting import wait_for


@pytest.fixture
def received(transactional_db):
    """Gives the notifications that have been committed since it was last called."""
    # The hints of an earlier test's rolled-back transaction would go out with the next commit.
    hints._uncommitted.clear()
    with connect() as listener:
        listener.execute("LISTEN djbus")

        def since_last_call():
            listener.execute("NOTIFY djbus, 'fence'")
            payloads = []
            while "fence" not in payloads:
                payloads += [
                    notification.payload
                    for notification in listener.notifies(timeout=30, stop_after=1)
                ]
            # Without this, the throttle would hold back the next notification.
            quiet = time.monotonic() + hints.HELD_FOR
            wait_for(lambda: time.monotonic() > quiet)
            return [Hints.decode(payload) for payload in payloads if payload != "fence"]

        yield since_last_call


def test_transaction_notifies_once_after_its_commit_of_all_its_lanes(received):
    with transaction.atomic():
        for priority in (0, 5, 0):
            noop.using(priority=priority, queue_name="hinted").enqueue()
        noop.using(delay=40).enqueue()
        assert received() == []

    [hint] = received()
    firsts = {Job.objects.filter(priority=n, state="ready").earliest("id").position for n in (0, 5)}
    assert {place for (queue, _), place in hint.places.items() if queue == "hinted"} == firsts
    assert hint.due_in <= 40


@pytest.mark.parametrize("delay", [None, 40])
def test_enqueue_in_autocommit_notifies_of_its_job(received, monkeypatch, delay):
    monkeypatch.setattr(hints, "throttle", hints.Throttle())
    noop.using(queue_name='a "quoted" \\ é', delay=delay).enqueue()

    job, expected = Job.objects.get(), Hints()
    expected.add(job.queue, job.position, delay)
    assert received() == [expected]


def test_job_after_a_rolled_back_savepoint_still_notifies(received):
    with transaction.atomic():
        with transaction.atomic():
            noop.enqueue()
            transaction.set_rollback(True)
        noop.enqueue()

    assert len(received()) == 1


def test_process_notifies_at_most_once_a_window(received, monkeypatch):
    monkeypatch.setattr(hints, "throttle", hints.Throttle())
    with monkeypatch.context() as patch:
        patch.setattr(hints, "WINDOW", 600)
        for _ in range(5):
            noop.enqueue()

    assert len(received()) == 1


def test_too_many_queues_for_one_notification_mean_look_everywhere(received):
    djbus.enqueue_many(djbus.job(noop.using(queue_name=f"{n}" + "é" * 150)) for n in range(300))

    [hint] = received()
    assert hint.vague


@pytest.mark.parametrize(
    "payload",
    ["", "hello", "{}", "[1,2,3]", "[[[1,2]],null,false]", '[[["a",-1]],null,0]', "[" * 7000],
)
def test_notification_from_a_stranger_means_look(payload):
    assert Hints.decode(payload) == Hints(due_in=0, vague=True)


def test_hints_read_back():
    hint = Hints()
    hint.add("a\u2028b", 2**60 + 5)

    assert Hints.decode(hint.encode()) == Hints({("a\u2028b", 512): 2**60 + 5}, math.inf)


def test_enqueue_in_autocommit_is_in_the_query_log_and_gives_the_same_row(transactional_db):
    def enqueue():
        result = mark.enqueue("it's \\ 100% é")
        row = Job.objects.values().get(pk=result.id)
        assert result.enqueued_at == row.pop("enqueued_at") == row.pop("run_at")
        assert row.pop("position") % 2**52 == row.pop("id")
        return row

    with transaction.atomic():
        in_transaction = enqueue()
    direct = enqueue()
    with CaptureQueriesContext(connection) as log:
        logged = enqueue()

    assert in_transaction == direct == logged
    assert "enqueue_and_notify" in log[0]["sql"]
