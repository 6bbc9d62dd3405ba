"""Fair keys take turns on a limit that they share, and a paused one is in nobody's way."""

from collections import Counter

import pytest
from django.utils import timezone

import djbus
from djbus import Concurrency, Ordered, RateLimit, testing
from djbus.db.caller import Caller
from djbus.limits import waking
from djbus.models import FairKey, Job
from djbus.store import moves, positions, upkeep
from djbus.store.outcomes import Setback
from tests.fair.simulated import SimulatedWorker, fill
from tests.fair.tasks import unkeyed, work
from tests.limits.desk import Desk, ids

pytestmark = pytest.mark.django_db

SLOT = work.using(concurrency=Concurrency(1, "shared"))
LIMITED = {
    "concurrency": SLOT,
    "rate": work.using(rate_limit=RateLimit(1, 100, "shared")),
    "line": SLOT.using(rate_limit=RateLimit(1, 100, "shared")),
    "line each": SLOT.using(rate_limit=RateLimit(1000, 100, "{tenant}")),
}
each_limit = pytest.mark.parametrize("task", LIMITED.values(), ids=LIMITED)


class Turns:
    """Runs the jobs of a limit that lets in one at a time."""

    def __init__(self):
        self.desk = Desk()
        [self.held] = self.desk.park_all()

    def take(self, jobs):
        started = []
        for _ in range(jobs):
            upkeep.shift_time(self.desk.link, 110 * ("rate:shared" in self.held.keys))
            claimed = self.desk.finish(self.held, limit=1)
            for _ in range(20):
                if claimed:
                    break
                waking.sweep_all(self.desk.link)
                claimed = self.desk.claim(1, scan=1000)
            assert claimed, "The limit has room, but no job starts."
            [self.held] = claimed
            started += claimed
        return started


def tenants(claims):
    return Counter((claim.fair_key or "none").removeprefix("fair:") for claim in claims)


def set_key(tenant, **fields):
    FairKey(name=f"fair:{tenant}", **fields).save()


@each_limit
def test_newcomer_gets_its_share_of_a_limit_that_a_backlog_waits_on(task):
    fill("old", 100, task=task)
    turns = Turns()
    turns.take(3)
    fill("new", 40, weight=2, task=task)
    assert not turns.desk.park_all()

    started = turns.take(24)
    assert "new" in tenants(started[:3])
    assert tenants(started) == pytest.approx({"old": 8, "new": 16}, abs=1.5)
    for key in ("fair:old", "fair:new"):
        own = ids(claim for claim in started if claim.fair_key == key)
        assert own == list(range(own[0], own[0] + len(own)))


@each_limit
@pytest.mark.parametrize("order", [("none", "acme"), ("acme", "none")], ids="-".join)
def test_jobs_without_a_key_take_turns_on_a_limit_as_one_more_key(task, order):
    tasks = {"none": task.using(fair=False), "acme": task}
    fill(order[0], 60, task=tasks[order[0]])
    turns = Turns()
    turns.take(3)
    fill(order[1], 30, task=tasks[order[1]])
    assert not turns.desk.park_all()

    started = []
    for _ in range(16):
        fill("none", 1, task=tasks["none"])
        started += turns.take(1)
    assert tenants(started) == pytest.approx({"none": 8, "acme": 8}, abs=1.5)
    unkeyed_ids = ids(claim for claim in started if not claim.fair_key)
    assert unkeyed_ids == sorted(unkeyed_ids)


def test_long_backlog_without_a_key_begins_to_take_turns_a_part_at_a_time():
    backlog = ids(fill("none", 10_021, task=SLOT.using(fair=False)))
    turns = Turns()
    fill("acme", 3, task=SLOT)
    assert not turns.desk.park_all()

    started = turns.take(8)
    assert tenants(started) == {"none": 5, "acme": 3}
    waiting = Job.objects.filter(state="blocked").order_by("position").values_list("id", flat=True)
    assert ids(claim for claim in started if not claim.fair_key) + list(waiting) == backlog[1:]


def test_tenants_whose_own_limits_fill_the_threads_do_not_shut_out_another():
    task = work.using(concurrency=Concurrency(2, "{tenant}"))
    for tenant in "abc":
        fill(tenant, 60, 0.1, task=task)
    assert SimulatedWorker(8).run(0.25).keys() == {"a", "b", "c"}
    Job.objects.filter(state="running").delete()
    waking.sweep_all(Caller())
    worker = SimulatedWorker(2)
    worker.run(0.5)

    fill("new", 60, 0.1)
    assert worker.run(4) == pytest.approx(dict.fromkeys(["a", "b", "c", "new"], 2), rel=0.25)


def test_tenants_that_wait_on_limits_of_their_own_share_the_threads_by_weight():
    task = work.using(concurrency=Concurrency(4, "{tenant}"))
    for tenant, weight in zip("abc", (1, 2, 4), strict=True):
        fill(tenant, 60, 0.1, weight, task=task)
    desk = Desk()
    for claim in desk.park_all():
        desk.finish(claim, limit=0)
    worker = SimulatedWorker(2)

    assert worker.run(3.5) == pytest.approx({"a": 1, "b": 2, "c": 4}, rel=0.21)
    for tenant in "abc":
        own = [run.id for run in worker.runs if run.tenant == tenant]
        assert own == sorted(own)


def test_ordered_jobs_get_their_share_beside_a_backlog():
    fill("ordered", 100, 0.005, task=work.using(ordered=Ordered("{tenant}")))
    Desk().finish(*Desk().park_all(), limit=0)
    fill("backlog", 100, 0.005)

    used = SimulatedWorker(1).run(0.3)
    assert used == pytest.approx({"ordered": 0.15, "backlog": 0.15}, rel=0.2)


def test_weight_and_pause_of_an_operator_reach_the_jobs_that_wait():
    first = ids(fill("a", 60, task=SLOT))
    fill("b", 60, task=SLOT)
    turns = Turns()

    djbus.set_weight("b", 3)
    assert tenants(turns.take(12)) == pytest.approx({"a": 3, "b": 9}, abs=1)
    djbus.pause(key="a")
    assert not Job.objects.filter(state="blocked", id__in=first).exists()
    assert tenants(turns.take(12)) == {"b": 12}
    djbus.resume(key="a")
    assert not turns.desk.park_all()
    assert tenants(turns.take(12)) == pytest.approx({"a": 3, "b": 9}, abs=1)


def test_reason_counts_the_waiters_whose_turn_comes_first():
    *_, last = fill("old", 20, task=SLOT)
    turns = Turns()
    [new] = fill("new", 1, task=SLOT)
    turns.desk.park_all()

    assert djbus.why(last).facts["ahead"] == 19
    assert djbus.why(new).facts["ahead"] in (1, 2)


def test_job_that_is_handed_back_is_still_the_first_of_its_key():
    fill("a", 5, task=SLOT)
    turns = Turns()
    [second] = turns.take(1)

    [turns.held] = turns.desk.claim(after=[(second, Setback(*second[:2], "unstarted"))])
    assert second.id in ids([turns.held, *turns.take(1)])


@each_limit
def test_waiters_of_a_paused_key_neither_start_nor_keep_a_place(task):
    fill("a", 10, task=task)
    fill("b", 5, task=task)
    turns = Turns()
    set_key("a", paused_at=timezone.now())

    assert tenants(turns.take(5)) == {"b": 5}


def test_jobs_of_a_task_that_is_resumed_go_back_to_the_fair_lane():
    djbus.pause(task=work)
    fill("a", 5)
    Desk().park_all()
    djbus.resume(task=work)
    waking.sweep_all(Caller())

    lanes = [positions.lane_of(job.position) for job in Job.objects.filter(state="ready")]
    assert list(map(positions.is_fair, lanes)) == [True] * 5


def fill_around_a_paused_key():
    """Gives the jobs of the paused key, which are in every lane and on every kind of key."""
    set_key("a", paused_at=timezone.now())
    held = []
    for task in (work, SLOT, work.using(ordered=Ordered("{tenant}"))):
        held += ids(fill("a", 3, 0, task=task))
        fill("b", 3, 0, task=task)
    fill("none", 2, 0, task=unkeyed)
    Job.objects.filter(id=held[0]).update(crashes=1)
    assert len(moves.run_now(Caller(), held[::2])) == 5
    return held


def test_drain_runs_all_but_a_paused_key(ledger):
    held = fill_around_a_paused_key()
    testing.drain()
    assert sorted(ids(Job.objects.all())) == held
    assert not ledger.starts("a")

    set_key("a")
    testing.drain()
    assert len(ledger.ends("a")) == 9


@pytest.mark.django_db(transaction=True)
def test_burst_runs_all_but_a_paused_key_and_ends(runbus, ledger):
    held = fill_around_a_paused_key()

    assert runbus("--burst").wait() == 0
    assert sorted(ids(Job.objects.all())) == held
    assert not ledger.starts("a")
