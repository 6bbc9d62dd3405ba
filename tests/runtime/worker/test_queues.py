from itertools import accumulate

import pytest

import djbus
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import all_ended, returned
from tests.support.waiting import wait_for

ODD_NAMES = ["two words", "größe-队列", "q" * 100, "it's", 'a"b\\c', "100%_{x}", "NULL", "[ab]?"]


def enqueue_on(queues):
    return [mark.using(queue_name=queue).enqueue(queue) for queue in queues]


def test_each_group_serves_its_own_queues_with_its_own_size(runbus, ledger):
    groups = {
        "mail": {"queues": "mail", "threads": 2},
        "render": {"queues": ["pdf", "report-*"], "processes": 2, "threads": 1},
    }
    host = runbus(WORKERS_ONLY, DJBUS={"WORKERS": groups}).registered(workers=3)
    enqueue_on(["mailing", "report", "my-report-1"])

    for job in enqueue_on(["mail", "pdf", "report-", "report-daily"]):
        returned(job)

    workers = {worker.pid: (worker.group, worker.threads) for worker in host.workers()}
    assert sorted(workers.values()) == [("mail", 2), ("render", 1), ("render", 1)]
    assert {start.name: workers[start.pid][0] for start in ledger.starts()} == {
        "mail": "mail",
        "pdf": "render",
        "report-": "render",
        "report-daily": "render",
    }


@pytest.mark.parametrize(
    ("queues", "served"),
    [
        ("a,b", ["a", "b"]),
        ("a*", ["a", "a-eu", "ab"]),
        ("*-eu,b", ["a-eu", "b", "b-eu"]),
        ("a*,ab,*b", ["a", "a-eu", "ab", "b"]),
    ],
)
def test_patterns_choose_the_queues(runbus, ledger, queues, served):
    enqueue_on(["A", "a", "a-eu", "ab", "b", "b-eu", "c"])

    assert runbus(WORKERS_ONLY, "--burst", "--queues", queues).wait() == 0

    assert sorted(ledger.started()) == served


@pytest.mark.parametrize("queues", [["*"], ODD_NAMES], ids=["by pattern", "by name"])
def test_odd_queue_names_work(runbus, queues):
    options = {"WORKERS": {"odd": {"queues": queues}}, "POLL": 600, "LEASE": 600}
    runbus(WORKERS_ONLY, DJBUS=options).registered()

    for queue in ODD_NAMES:
        assert [returned(job) for job in enqueue_on([queue])] == [queue]


def test_threads_bound_how_many_jobs_run_at_once(runbus, ledger):
    djbus.enqueue_many(djbus.job(mark, n, 0.05) for n in range(30))
    for _ in range(3):
        hold.using(priority=1).enqueue("together")
    runbus(WORKERS_ONLY, "--threads", 3)

    wait_for(lambda: len(ledger.starts("together")) == 3)
    ledger.release("together")
    all_ended()

    steps = [1 if entry.kind == "start" else -1 for entry in ledger.entries()]
    assert max(accumulate(steps)) == 3


def test_busy_queue_does_not_starve_another_of_equal_priority(runbus, ledger):
    busy = mark.using(queue_name="busy")
    djbus.enqueue_many(djbus.job(busy, n, 0.05) for n in range(5000))
    runbus(WORKERS_ONLY, "--threads", 1)
    wait_for(ledger.starts)

    assert [returned(job) for job in enqueue_on(["a quiet one", "quiet"])]
