"""Chunks beside expiry, pauses, redrives, lost hosts and the shares of fair keys."""

import pytest

import djbus
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import reading
from djbus.insight.queues import fair_keys as usage
from djbus.limits import waking
from djbus.models import DeadJob, Job
from djbus.runtime.process import rescue
from djbus.store import moves, outcomes
from djbus.store.fleet import processes
from djbus.store.outcomes import Success
from tests.chunks.item_tasks import by_tenant, index
from tests.chunks.test_forming import claim_all, filling, items_of, pass_time, put, sizes
from tests.limits.desk import Desk
from tests.project.tasks import noop
from tests.support.databases import query

pytestmark = pytest.mark.usefixtures("db")


def test_chunk_starts_before_any_of_its_items_expires():
    desk = Desk()
    index.enqueue("patient")
    assert desk.claim() == []
    index.using(expires=60).enqueue("urgent")
    assert desk.claim() == []
    pass_time(40)

    assert [items_of(chunk) for chunk in desk.claim()] == [["patient", "urgent"]]


def test_item_that_is_redriven_to_another_queue_shares_only_with_items_there():
    desk = Desk()
    put(index, range(10))
    [chunk] = desk.claim()
    for item in chunk.members:
        desk.bury(item)
    put(index, range(10, 15))
    assert desk.claim() == []

    moves.redrive(Caller(), [item.id for item in chunk.members], "other")

    assert [items_of(one) for one in Desk(queue="other").claim()] == [list(range(10))]
    assert filling() == 5


@pytest.mark.parametrize("paused", [{"queue": "default"}, {"key": "acme"}])
def test_pause_holds_filling_items_and_keeps_chunks_full(paused):
    desk = Desk()
    put(by_tenant, [["acme", n] for n in range(5)])
    assert desk.claim() == []
    djbus.pause(**paused)
    put(by_tenant, [["acme", n] for n in range(5, 30)])
    pass_time(700)
    assert [desk.claim() for _ in range(3)] == [[]] * 3

    djbus.resume(**paused)
    waking.sweep_all(Caller())

    assert sizes(claim_all(desk)) == [10] * 3


def test_items_of_a_lost_host_spend_no_attempt_and_end_up_alone():
    put(index.using(max_attempts=1), range(10))
    desk = Desk()

    for expected in ([10], [3, 3, 3, 1], [1] * 10):
        assert sizes(claim_all(desk)) == expected
        orphans = [
            processes.Orphan(job, desk.name, "")
            for job in processes.running_jobs(Caller(), desk.name)
        ]
        rescue.store(Caller(), rescue.setbacks_of(Caller(), orphans))

    assert not DeadJob.objects.exists()
    assert list(Job.objects.values_list("state", "attempts")) == [("ready", 0)] * 10


def test_recent_share_counts_a_call_once():
    put(by_tenant, [["acme", n] for n in range(20)])
    noop.enqueue()
    taken = claim_all(Desk(), 10)
    query("UPDATE djbus_job SET claimed_at = now() - interval '100 s'")
    done = [item for claim in taken for item in claim.members or [claim]]

    def share():
        with reading() as snapshot:
            return usage.recent_usage(snapshot, "default")["fair:acme"].share

    assert share() == pytest.approx(2 / 3, abs=0.01)
    outcomes.settle(Caller(), [Success(*item[:2], 0, 100_000_000, None) for item in done])
    assert share() == pytest.approx(2 / 3, abs=0.01)
