"""Chunks as real workers form them. Each item's result is the size of its chunk."""

import json
from collections import Counter

import djbus
from djbus import Concurrency, RateLimit
from djbus.models import FinishedJob, Job
from tests.chunks.item_tasks import by_shop, by_tenant, index, soon
from tests.support.waiting import wait_for


def sizes(**filters):
    results = FinishedJob.objects.filter(**filters).values_list("result", flat=True)
    return Counter(map(json.loads, results))


def test_workers_keep_chunks_full_and_end_the_wait_of_the_rest(runbus):
    runbus("--processes", 2, "--threads", 2, DJBUS={"POLL": 60}).registered()
    slot, rate = {"concurrency": Concurrency(2)}, {"rate_limit": RateLimit(3, 0.2)}
    tasks = [by_shop, by_tenant, by_shop.using(**slot), by_shop.using(**rate)]
    tasks += [by_shop.using(**slot, **rate), by_tenant.using(**slot)]
    calls = [djbus.job(task, [key, n]) for n in range(40) for key in "ab" for task in tasks]

    djbus.enqueue_many([*calls, *(djbus.job(soon, n) for n in range(3))])

    wait_for(lambda: not Job.objects.exists())
    assert sizes() == {10: 480, 3: 3}


def test_burst_leaves_no_filling_item_behind(runbus):
    with djbus.batch() as batch:
        djbus.enqueue_many(djbus.job(index, n) for n in range(24))

    assert runbus("--burst").wait() == 0

    assert sizes() == {10: 20, 4: 4}
    assert FinishedJob.objects.filter(batch=batch.id).count() == 24
