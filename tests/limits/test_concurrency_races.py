"""Real connections side by side. No sweep runs, so a lost wake-up stays lost."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import transaction

import djbus
from djbus import Concurrency, Ordered, RateLimit
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.models import Job, Lock
from tests.limits.desk import Desk, ids
from tests.project.tasks import noop
from tests.support.waiting import PATIENCE, wait_for

alone = noop.using(concurrency=Concurrency(1, "k"))


@pytest.fixture
def desks(transactional_db):
    made = [Desk(Session("test", Caller().schema()), f"desk {n}") for n in range(4)]
    yield made
    for desk in made:
        desk.link.close()


def test_job_that_commits_around_the_end_of_the_holder_starts_at_once(desks):
    def finish(held, after):
        time.sleep(after)
        return desks[0].finish(*held)

    chance = random.Random(0)
    alone.enqueue()
    held, taken_by = desks[0].claim(), set()
    with ThreadPoolExecutor(1) as pool:
        for _ in range(300):
            with transaction.atomic():
                job = alone.enqueue()
                ending = pool.submit(finish, held, chance.uniform(0, 0.004))
                time.sleep(chance.uniform(0, 0.002))
            # This is the one claim that the enqueue's hint brings about.
            held = desks[1].claim() + ending.result()
            assert ids(held) == ids([job])
            taken_by.add(held[0].receipt.process)

    assert len(taken_by) == 2


def test_jobs_that_take_keys_in_opposite_orders_neither_deadlock_nor_stall(desks):
    def work(desk):
        held, deadline = [], time.monotonic() + PATIENCE
        while (held or desk.unstored or len(started) < len(jobs)) and time.monotonic() < deadline:
            # Another claim may lock a row in passing. A worker then stores the outcome later.
            held = desk.finish(*held, *desk.unstored, limit=3)
            started.extend(held)
            if held:
                deadline = time.monotonic() + PATIENCE
            else:
                desk.wake()
                time.sleep(0.01)

    chance, started = random.Random(0), []
    jobs = djbus.enqueue_many(
        djbus.job(
            noop.using(
                concurrency=Concurrency(1, chance.choice("ab")),
                ordered=chance.choice([None, *map(Ordered, "abcd")]),
                rate_limit=chance.choice([None, RateLimit(1000, 1, "a"), RateLimit(1000, 1, "b")]),
                priority=chance.randrange(3),
            )
        )
        for _ in range(120)
    )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, desks))

    assert not Job.objects.values_list("id", "state", "waits_on")
    assert sorted(ids(started)) == ids(jobs)


def test_waiter_that_an_open_transaction_has_cancelled_holds_up_nobody(desks):
    _, second, third = (alone.enqueue() for _ in range(3))
    held = desks[0].claim()

    with transaction.atomic():
        djbus.cancel(second)
        started = desks[0].finish(*held)
        desks[1].wake()
        assert ids(started + desks[1].claim()) == ids([third])


def test_next_in_order_starts_soon_after_a_lock_on_its_row_is_gone(desks):
    _, second = (noop.using(ordered=Ordered("o")).enqueue() for _ in range(2))
    held = desks[0].claim()
    with transaction.atomic():
        Job.objects.select_for_update().get(pk=second.id)
        assert desks[0].finish(*held) == []

    assert desks[0].admit_result.alarms["order:o"] <= 0.05
    assert ids(wait_for(lambda: desks[1].wake() or desks[1].claim())) == ids([second])
    assert not Lock.objects.filter(wake_at__isnull=False).exists()
