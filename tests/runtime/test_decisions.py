"""What a supervisor decides about a child, given the time. No process runs and nothing waits."""

import os

import pytest

from djbus.conf.schema import WorkerGroup
from djbus.runtime.process.deadlines import StartupDeadline, StuckJobs
from djbus.runtime.process.shared_state import SharedState, stamp
from djbus.runtime.supervisor.watchdog import Watchdog
from djbus.runtime.supervisor.worker_slot import RestartBackoff, limit_reached, staggered

LEASE, GRACE, JOB, NEIGHBOUR = 20, 3, 41, 42


@pytest.fixture
def shared():
    descriptor = SharedState.allocate(2)
    state = SharedState(descriptor)
    os.close(descriptor)
    state.ready = True
    return state


def watch(shared, seconds, *, responds=True, is_stopped=False, is_up=True, answers=True):
    """Checks a child whose loop took its last step at 0, once a second."""
    watchdog = Watchdog(shared, LEASE, lambda: is_stopped, 0)
    for now in range(1, seconds + 1):
        shared.responsive_at = stamp(now if responds else 0)
        watchdog.check(now, database_is_up=is_up, answered_at=now if answers else 0)
    return watchdog


@pytest.mark.parametrize(
    ("seconds", "stalled", "given_up"),
    [(8, False, False), (9, True, False), (38, True, False), (39, True, True)],
)
def test_loop_without_progress_is_stalled_and_later_given_up(shared, seconds, stalled, given_up):
    watchdog = watch(shared, seconds)

    assert (watchdog.is_stalled, watchdog.has_given_up) == (stalled, given_up)


def test_one_step_ends_a_stall(shared):
    watchdog = watch(shared, 38)

    shared.stepped_at = shared.responsive_at = stamp(39)
    watchdog.check(39, database_is_up=True, answered_at=39)

    assert (watchdog.is_stalled, watchdog.has_given_up) == (False, False)


def test_child_that_the_database_refuses_is_given_up_only_once_it_stops_trying(shared):
    watchdog = watch(shared, 0)

    for now in range(1, 632):
        assert not watchdog.has_given_up
        shared.responsive_at, shared.refused_at = stamp(now), stamp(min(now - now % 10, 600))
        watchdog.check(now, database_is_up=True, answered_at=now)

    assert watchdog.has_given_up


def test_task_that_holds_the_gil_is_no_stall_but_a_suspended_worker_is(shared):
    shared.running[0] = JOB

    assert not watch(shared, 600, responds=False).is_stalled
    assert watch(shared, 9, responds=False, is_stopped=True).is_stalled


def test_event_loop_that_no_job_blocks_is_a_stall_though_the_loop_steps(shared):
    shared.stepped_at = stamp(9)

    assert watch(shared, 9, responds=False).is_stalled


def test_outage_is_no_stall_even_before_it_is_known(shared):
    assert not watch(shared, 600, is_up=False).is_stalled
    assert not watch(shared, 600, answers=False).is_stalled


def test_time_that_the_supervisor_was_suspended_is_no_stall(shared):
    watchdog = watch(shared, 1)

    watchdog.check(600, database_is_up=True, answered_at=600)

    assert not watchdog.is_stalled


def test_slow_start_is_logged_once_after_a_minute_and_ended_after_five(shared, caplog):
    shared.ready = False
    deadline = StartupDeadline("child", shared, 0)

    for now in range(1, 301):
        assert not deadline.has_passed(now)
        assert caplog.text.count("still starting after 60 s") == (now > 60)

    assert deadline.has_passed(301)
    assert deadline.complaint == "had not started after 300 s, and was ended"


def test_startup_deadline_stands_still_in_an_outage_a_suspension_and_once_ready(shared):
    shared.ready = False
    deadline = StartupDeadline("child", shared, 0)

    assert not any(deadline.has_passed(now, is_paused=True) for now in range(1000))
    assert not deadline.has_passed(2000)
    shared.ready = True
    assert not any(deadline.has_passed(now) for now in range(2000, 3000))


def test_timed_out_job_is_stuck_after_one_grace_and_a_cancelled_one_after_two(shared):
    shared.running[0], shared.deadlines[0], shared.timeouts[0] = JOB, stamp(10), stamp(5)
    shared.running[1] = shared.cancelled[1] = NEIGHBOUR
    jobs = StuckJobs(shared, GRACE)

    found = [jobs.find(now) for now in (10, 13, 14, 16, 17)]

    assert found == [set(), set(), {JOB}, {JOB}, {JOB, NEIGHBOUR}]
    assert (jobs.timeouts({}, 9), list(jobs.timeouts({}, 11))) == ({}, [JOB])


def test_child_with_a_stuck_job_is_spared_while_a_neighbour_can_finish(shared):
    shared.running[0], shared.running[1], shared.held = JOB, NEIGHBOUR, 2
    jobs = StuckJobs(shared, GRACE)

    assert not jobs.nothing_else_can_finish({JOB}, GRACE)
    assert jobs.nothing_else_can_finish({JOB}, GRACE + 1), "no Python has run for a grace"
    shared.running[1] = 0
    assert not jobs.nothing_else_can_finish({JOB}, 0), "the neighbour's outcome is not stored"
    shared.held = 1
    assert jobs.nothing_else_can_finish({JOB}, 0)


@pytest.mark.parametrize(
    ("had_started", "waits"),
    [(True, [0, 0.25, 0.5, 1, 1]), (False, [0, 0.25, 0.5, 1, 2, 4, 8, 16, 30, 30])],
)
def test_restarts_slow_down_until_a_child_lives_long(had_started, waits):
    backoff = RestartBackoff()

    assert [backoff.after_crash(1, had_started=had_started) for _ in waits] == waits
    assert backoff.failed_starts == (0 if had_started else len(waits))
    assert (backoff.after_crash(10, had_started=True), backoff.failed_starts) == (0, 0)


def test_worker_is_recycled_at_each_limit(shared):
    group = WorkerGroup(max_lifetime=60, max_memory_mb=100)

    def limit(age=0, megabytes=0):
        return limit_reached(group, shared, age, lambda: megabytes * 2**20)

    assert (limit(age=59), limit(age=60)) == ("", "max_lifetime")
    assert limit(megabytes=101) == "", "it has run no job"
    shared.attempts = 1
    assert (limit(megabytes=100), limit(megabytes=101)) == ("", "max_memory_mb")
    shared.reached_max_jobs = True
    assert limit() == "max_jobs"


def test_first_limits_of_siblings_are_spread_between_half_and_all():
    group = WorkerGroup(processes=4, max_jobs=80, max_lifetime=8)

    firsts = [staggered(group, rank) for rank in range(4)]

    assert [(one.max_jobs, one.max_lifetime) for one in firsts] == [
        (80, 8),
        (70, 7),
        (60, 6),
        (50, 5),
    ]
