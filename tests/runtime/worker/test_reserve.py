"""How much a worker reserves, and how often it looks around while it has a backlog."""

import gc
from unittest.mock import MagicMock

import pytest

from djbus.runtime.worker.gc_allowance import GcAllowance
from djbus.runtime.worker.prefetch import Prefetch
from djbus.runtime.worker.scan_timer import ScanTimer
from djbus.runtime.worker.thread_pool import unstarted
from djbus.runtime.worker.worker import Worker
from djbus.store.outcomes import Failure, Setback
from djbus.tasks.execution.reports import Report

CLAIM = MagicMock(id=1, number=1, members=None, keys=None)


def run_quick_jobs(prefetch, claims):
    for _ in range(claims):
        jobs = prefetch.reserve + 4
        prefetch.observe(jobs, jobs * 1e-5)


def collect(prefetch, reports):
    worker = MagicMock(_prefetch=prefetch)
    worker._pool.collect.return_value = reports
    Worker._collect(worker, 0)


def test_after_a_hand_back_the_reserve_stays_below_what_started_in_time_and_then_recovers():
    prefetch = Prefetch(4)
    run_quick_jobs(prefetch, 6)
    full = prefetch.reserve

    collect(prefetch, [unstarted(CLAIM)] * (full - 800))
    run_quick_jobs(prefetch, 10)
    assert 200 < prefetch.reserve < 800

    run_quick_jobs(prefetch, 30)
    assert prefetch.reserve == full


def test_a_straggler_of_a_hand_back_does_not_lower_the_reserve_again():
    prefetch = Prefetch(4)
    run_quick_jobs(prefetch, 6)

    collect(prefetch, [unstarted(CLAIM)] * (prefetch.reserve - 800))
    collect(prefetch, [unstarted(CLAIM)])
    run_quick_jobs(prefetch, 6)

    assert prefetch.reserve > 400


@pytest.mark.parametrize(
    "outcome",
    [
        Setback(1, 1, "unknown_task", 1),
        Setback(1, 1, "unstarted", 1, 0, None, Failure("OperationalError", "", "")),
        Setback(1, 1, "unstarted", changes={"queue": "other"}),
    ],
    ids=["unknown task", "outage", "moved"],
)
def test_the_reserve_is_soon_full_again_after_a_job_that_went_back_but_was_not_late(outcome):
    prefetch = Prefetch(4)
    run_quick_jobs(prefetch, 6)
    full = prefetch.reserve

    collect(prefetch, [Report(CLAIM, outcome)])
    assert prefetch.reserve == 0
    run_quick_jobs(prefetch, 6)

    assert prefetch.reserve == full


def test_a_backlog_puts_off_surveys_briefly_whatever_the_poll_and_not_after_a_hint():
    timer = ScanTimer(poll=3600)
    timer.surveyed(10, 0.001, from_head=True)

    assert timer.may_start_from_head(10.2, has_backlog=False)
    assert not timer.may_start_from_head(10.2, has_backlog=True)
    assert timer.may_start_from_head(10.3, has_backlog=True)
    assert timer.backlog_rest > 0

    timer.hinted(10.1)
    assert timer.may_start_from_head(10.2, has_backlog=True)
    assert timer.backlog_rest == 0


@pytest.mark.parametrize("chosen", [0, 500])
def test_the_collector_returns_to_the_threshold_that_the_project_chose(request, chosen):
    before = gc.get_threshold()
    request.addfinalizer(lambda: gc.set_threshold(*before))
    gc.set_threshold(chosen)
    allowance = GcAllowance()

    allowance.fit(2000)
    assert gc.get_threshold()[0] > 2000 if chosen else gc.get_threshold()[0] == 0
    allowance.fit(0)
    assert gc.get_threshold() == (chosen, *before[1:])

    gc.set_threshold(123)
    allowance.fit(2000)
    assert gc.get_threshold()[0] == 123
