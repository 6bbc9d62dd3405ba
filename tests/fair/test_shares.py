"""Keys with ready jobs share a worker's thread time in proportion to their weights."""

import pytest
from django.utils import timezone

import djbus
from djbus import testing
from djbus.exceptions import InvalidOption, PayloadError
from djbus.models import FairKey, Job
from djbus.runtime.worker import fair_share
from djbus.store import positions
from tests.fair.simulated import SimulatedWorker, fill
from tests.fair.tasks import unkeyed, work
from tests.limits.desk import Desk
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db


def shares(used):
    return {tenant: seconds / used.total() for tenant, seconds in used.items()}


def in_proportion(**weights):
    total = sum(weights.values())
    return pytest.approx({name: weight / total for name, weight in weights.items()}, rel=0.1)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("lengths", [(0.1, 0.1, 0.1), (0.05, 0.1, 0.3)])
def test_weights_divide_the_time_whatever_the_lengths_of_the_jobs(threads, lengths):
    for tenant, weight, seconds in zip("abc", (1, 2, 4), lengths, strict=True):
        fill(tenant, 150, seconds, weight)

    used = SimulatedWorker(threads).run(16 / threads)
    assert shares(used) == in_proportion(a=1, b=2, c=4)


def test_long_jobs_do_not_crowd_out_short_ones():
    fill("long", 20, seconds=10)
    fill("short", 500, seconds=0.1)

    assert shares(SimulatedWorker().run(20)) == in_proportion(long=1, short=1)


def test_lone_key_has_every_thread_and_an_idle_one_saves_nothing_up():
    fill("busy", 200, 0.1)
    fill("idle", 1, 0.1)
    worker = SimulatedWorker()
    assert worker.run(2).total() == pytest.approx(8, rel=0.05)

    fill("idle", 100, 0.1)
    fill("none", 100, 0.1, task=unkeyed)
    assert shares(worker.run(3)) == in_proportion(busy=1, idle=1, none=1)
    for tenant in ("busy", "idle", "none"):
        ids = [run.id for run in worker.runs if run.tenant == tenant]
        assert ids == sorted(ids)


def test_priority_comes_before_shares_and_queues_take_turns():
    fill("low", 10, 0.1, weight=100)
    fill("high", 8, 0.1, task=work.using(priority=5))
    fill("other", 10, 0.1, task=unkeyed.using(queue_name="other"))
    worker = SimulatedWorker(1)

    assert worker.run(0.79).keys() == {"high"}
    worker.run(0.02)
    assert shares(worker.run(1)) == in_proportion(low=1, other=1)


def test_weight_and_pause_of_an_operator_apply_to_the_backlog():
    for tenant in "ab":
        fill(tenant, 150, 0.1)
    worker = SimulatedWorker()
    worker.run(0.5)

    FairKey.objects.create(name="fair:b", weight=3)
    assert shares(worker.run(2)) == in_proportion(a=1, b=3)
    FairKey.objects.update(paused_at=timezone.now())
    worker.run(0.1)
    assert worker.run(0.5).keys() == {"a"}
    FairKey.objects.update(paused_at=None)
    assert worker.run(2).keys() == {"a", "b"}


def test_more_keys_than_a_worker_keeps_active_all_get_their_turn(monkeypatch):
    monkeypatch.setattr(fair_share, "MOST_ACTIVE", 8)
    djbus.enqueue_many(djbus.job(work, f"t{n}", 0.1, 1) for n in range(40) for _ in range(20))

    used = SimulatedWorker().run(5)
    assert len(used) == 40
    # A key is ahead of its due by up to one stay among the active ones.
    assert max(used.values()) < 3 * used.total() / 40


def test_every_way_back_to_ready_leads_to_the_fair_lane(ledger):
    def is_fair():
        return positions.is_fair(positions.lane_of(Job.objects.get().position))

    desk, result = Desk(), work.using(delay=5).enqueue("a", 0)
    testing.advance(5)
    assert is_fair()
    [retried] = desk.fail(*desk.claim())
    assert is_fair()
    desk.bury(retried)
    djbus.redrive(result.id)
    assert is_fair()
    work.using(after=result).enqueue("a", 0)
    desk.finish(*desk.claim(), limit=0)
    testing.advance(0)
    assert is_fair()


def test_job_that_the_first_release_left_in_the_lane_without_a_key_runs():
    fill("a", 1)
    Job.objects.update(limits=None)
    assert SimulatedWorker().run(2).keys() == {"a"}


def test_bad_keys_and_weights_are_refused_by_name():
    with pytest.raises(InvalidOption, match="weight of Fair"):
        djbus.Fair("{tenant}", weight=0)
    with pytest.raises(InvalidOption, match="The key of Fair"):
        work.using(fair="{shop}")
    with pytest.raises(PayloadError, match="the weight of its Fair"):
        work.enqueue("a", weight=-1)


def test_new_tenant_is_served_behind_a_backlog_in_a_real_worker(runbus, ledger):
    fill("import", 1500, 0.05)
    runbus("--threads", "2")
    wait_for(lambda: ledger.starts("import"))
    fill("newcomer", 5)
    fill("none", 5, task=unkeyed)

    wait_for(lambda: len(ledger.ends("newcomer")) == len(ledger.ends("none")) == 5)
    assert Job.objects.count() > 1000
