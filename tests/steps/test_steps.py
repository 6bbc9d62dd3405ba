"""`step`, `atomic_step` and `sleep`, and what holds for every kind of step."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import IntEnum

import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

import djbus
from djbus import signals, testing
from djbus.exceptions import InvalidOption, StepError
from djbus.models import DeadJob, FinishedJob, Job, Step
from djbus.steps import log
from tests.limits.desk import Desk
from tests.project.models import Note
from tests.steps.tasks import child, code, did, enqueue, fail, note, notes, scripted, scripted_async
from tests.support.jobs import dead, returned, row

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


def drain():
    return testing.drain(scheduled=True, raise_errors=False)


def test_step_runs_once_across_retries_and_a_redrive(ledger):
    def job(job):
        return [job.step("first", did, "first", 7), job.step("second", fail, "second", times=3)]

    result = enqueue(job)
    drain()
    assert dead(result).message == "second failed"
    djbus.redrive(result.id)
    drain()

    assert returned(result) == [7, "second"]
    assert ledger.started() == ["first", *["second"] * 4]


def test_result_is_the_same_value_on_the_first_run_as_on_a_replay():
    size = IntEnum("Size", "BIG")
    value = {"at": datetime.now(UTC), 1: (Decimal("1.10"), b"\xff", size.BIG), "long": "x" * 5000}
    seen = []

    def job(job):
        seen.append(job.step("make", lambda: value))
        job.sleep("rest", 1)

    enqueue(job)
    drain()

    assert seen == [value, value]
    assert repr(seen[0]) == repr(seen[1])


def test_repeats_of_a_name_are_steps_of_their_own(ledger):
    def job(job):
        found = []
        for number in range(3):
            found.append(job.step("poll", did, "poll", number))
            job.sleep("rest", "1h")
        return found

    result = enqueue(job)
    assert drain() == 4
    assert returned(result) == [0, 1, 2]
    assert len(ledger.starts()) == 3


def test_steps_may_be_added_removed_and_reordered_while_the_job_sleeps(ledger):
    def before(job):
        for name in ("kept", "removed", "moved", "retyped"):
            job.step(name, did, name, name)
        job.sleep("rest", "1h")

    def after(job):
        found = [job.atomic_step(name, did, name, "new") for name in ("moved", "added", "kept")]
        job.sleep("retyped", "2h")
        job.sleep("rest", "1h")
        return found

    result = enqueue(before)
    testing.drain()
    code["job"] = after
    assert drain() == 2

    assert returned(result) == ["moved", "new", "kept"]
    assert ledger.started() == ["kept", "removed", "moved", "retyped", "added"]


@pytest.mark.parametrize("until", ["3 days", timedelta(days=3), 3 * 86400, "datetime"])
def test_sleep_ends_at_its_time_and_spends_no_attempt(until):
    until = timezone.now() + timedelta(days=3) if until == "datetime" else until
    result = enqueue(lambda job: job.sleep("cool off", until) or job.attempt, max_attempts=1)

    testing.drain()
    testing.advance("71h")
    assert testing.drain() == 0
    testing.advance("61m")
    assert testing.drain() == 1
    assert returned(result) == 1


def test_run_now_ends_one_sleep_only(ledger):
    def job(job):
        for name in ("first", "second"):
            job.sleep(name, "3d")
            job.step(name, did, name)

    result = enqueue(job)
    testing.drain()
    djbus.run_now(result.id)
    testing.drain()

    assert ledger.started() == ["first"]
    assert row(result).cause == "sleeping"


def test_sleeper_gives_up_its_slot_and_keeps_its_unique_and_ordered_keys(ledger):
    def job(job, name, sleeps):
        job.step("begin", did, name)
        job.sleep("rest", sleeps)

    slot, order, unique = djbus.Concurrency(1, key="s"), djbus.Ordered("o"), djbus.Unique("u")
    sleeper = enqueue(job, "sleeper", "1h", concurrency=slot, ordered=order, unique=unique)
    enqueue(job, "same slot", 0, concurrency=slot)
    enqueue(job, "same order", 0, ordered=order)
    testing.drain()

    assert ledger.started() == ["sleeper", "same slot"]
    assert enqueue(job, "duplicate", 0, unique=unique).id == sleeper.id
    drain()
    assert ledger.started() == ["sleeper", "same slot", "same order"]


def test_job_that_goes_on_from_a_step_is_not_discarded_for_a_full_key():
    limit = djbus.Concurrency(1, key="s", when_full="discard")
    sleeper = enqueue(lambda job: job.sleep("rest", "1h"), concurrency=limit)
    testing.drain()
    scripted.using(concurrency=limit).enqueue()
    desk = Desk()
    [holder] = desk.claim()
    testing.advance("2h")
    testing.drain()

    assert row(sleeper).state == "blocked"
    desk.finish(holder, limit=0)
    testing.drain()
    assert returned(sleeper) is None


def test_replacing_a_sleeper_gives_the_new_arguments_a_run_of_their_own(ledger):
    def job(job, name):
        job.step("begin", did, name)
        job.sleep("rest", "1h")
        return name

    unique = djbus.Unique("u", on_conflict="replace")
    first = enqueue(job, "old", unique=unique)
    testing.drain()
    second = enqueue(job, "new", unique=unique)
    assert testing.drain() == 0
    drain()

    assert (returned(first), returned(second), ledger.started()) == ("old", "new", ["old", "new"])


def test_cancelled_job_takes_no_further_step(ledger):
    def job(job):
        job.step("first", lambda: djbus.cancel(job.id) and None)
        job.step("second", did, "second")

    result = enqueue(job)
    testing.drain()

    assert (FinishedJob.objects.get(pk=result.id).outcome, ledger.started()) == ("cancelled", [])


def test_progress_gives_the_attempts_back():
    attempts = []

    def job(job):
        for name in "abcd":
            job.step(name, fail, name, times=2)
            attempts.append(job.attempt)

    result = enqueue(job)
    drain()

    assert returned(result) is None
    assert attempts[-1] == 1


def test_replayed_steps_are_no_progress(ledger):
    result = enqueue(lambda job: [job.step("good", did, "good"), job.step("bad", fail, "bad")])
    drain()

    assert dead(result).cause == "exhausted"
    assert len(ledger.starts("bad")) == 3


def test_atomic_step_that_fails_leaves_no_write():
    def reserve():
        note("reserved")
        fail("reserve", times=1)

    result = enqueue(lambda job: [job.atomic_step("reserve", reserve), job.sleep("rest", 1)])
    drain()

    assert returned(result) == [None, None]
    assert notes() == ["reserved"]


@pytest.mark.parametrize("take", ["step", "atomic_step", "sleep", "receive", "each"])
def test_attempt_that_was_written_off_records_nothing(take):
    def job(job):
        Job.objects.update(claim=9)
        with suppress(Exception):
            {
                "step": lambda: job.step("late", did, "late"),
                "atomic_step": lambda: job.atomic_step("late", note, "late"),
                "sleep": lambda: job.sleep("late", 0),
                "receive": lambda: job.receive("late", timeout=0),
                "each": lambda: job.each("late", ["late"], lambda page: note(*page)),
            }[take]()
        note("went on")

    result = enqueue(job)
    testing.drain()

    assert (Step.objects.count(), notes(), row(result).state) == (0, [], "running")


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


def test_error_that_the_task_went_on_from_is_raised_again_in_place_of_the_step(ledger):
    def charge():
        did("charge")
        raise Declined(code=51)

    def job(job):
        try:
            job.step("charge", charge)
        except Declined as error:
            job.step("refund", did, "refund")
            job.sleep("rest", 1)
            return [str(error), error.code]
        return None

    result = enqueue(job)
    drain()

    assert returned(result) == ["declined with 51", 51]
    assert ledger.started() == ["charge", "refund"]


def test_failed_query_in_a_test_undoes_no_earlier_step(ledger):
    def job(job):
        number = job.step("first", lambda: did("first", note("first")))
        with pytest.raises(IntegrityError):
            job.step("clash", lambda: Note.objects.create(pk=number))
        job.sleep("rest", 1)

    result = enqueue(job)
    drain()

    assert (returned(result), ledger.started(), notes()) == (None, ["first"], ["first"])


def test_suspension_counts_though_the_task_swallows_it(ledger):
    def job(job):
        with suppress(BaseException):
            try:
                job.sleep("rest", "1h")
            finally:
                job.step("after", did, "after")
        return "done"

    result = enqueue(job)
    testing.drain()
    assert (row(result).cause, ledger.started()) == ("sleeping", [])
    drain()
    assert (returned(result), ledger.started()) == ("done", ["after"])


def in_transaction(job):
    with transaction.atomic():
        job.sleep("inner", 1)


@pytest.mark.parametrize(
    ("job", "options", "cause", "words"),
    [
        (
            lambda job: job.step("outer", job.step, "inner", int),
            {},
            "step_error",
            "inside the step",
        ),
        (in_transaction, {}, "step_error", "inside a transaction on 'default'"),
        (lambda job: job.step("a", int), {"atomic": True}, "step_error", "has atomic=True"),
        (lambda job: job.step("a", object), {}, "unstorable_result", "'a' ran, but its result"),
        (lambda job: [job.step("a", int) for _ in range(6)], {}, "step_error", "limit of 5 steps"),
    ],
)
def test_step_that_cannot_work_kills_its_job_at_once(monkeypatch, job, options, cause, words):
    monkeypatch.setattr(log, "MOST_STEPS", 5)
    result = enqueue(job, **options)
    with pytest.raises(StepError, match=words):
        testing.drain()

    assert DeadJob.objects.get(pk=result.id).cause == cause


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (lambda job: job.step("a", 7), "takes a function"),
        (lambda job: job.step(int, int), "The name of a step"),
        (lambda job: job.sleep("a", "soon"), "The duration of sleep"),
        (lambda job: job.receive("orders.*"), "has a \\* or a #"),
        (lambda job: job.receive(), "from 1 to 100 topics"),
        (lambda job: job.call("a", scripted), "djbus.job"),
        (lambda job: job.each("a", [1], print, size=0), "The size of each"),
    ],
)
def test_bad_input_is_refused_by_name(job, words):
    enqueue(job)
    with pytest.raises(InvalidOption, match=words):
        testing.drain()


@pytest.mark.parametrize("keep", [0, 60])
def test_steps_go_with_their_job(keep):
    enqueue(lambda job: job.step("a", int), keep=keep)
    testing.drain()
    assert Step.objects.count() == bool(keep)
    testing.advance(61)
    assert not Step.objects.exists()


def test_replay_reads_all_steps_in_one_query():
    def job(job):
        for _ in range(300):
            job.step("a", int)
        job.sleep("rest", 1)

    def count(execute, sql, *rest):
        queries.append(sql)
        return execute(sql, *rest)

    enqueue(job)
    testing.drain()
    queries = []
    with connection.execute_wrapper(count):
        drain()

    assert sum("_step" in sql for sql in queries) == 2


def test_async_steps_that_run_side_by_side_are_stored_before_the_job_is_suspended(ledger):
    async def slow(name):
        await asyncio.sleep(0.05)
        return did(name, name)

    async def job(job):
        async with asyncio.TaskGroup() as group:
            group.create_task(job.asleep("first", "1h"))
        return await asyncio.gather(
            job.astep("slow", slow, "a"),
            job.astep("slow", lambda: slow("b")),
            job.aatomic_step("sync", note, "c"),
            job.asleep("second", "1h"),
        )

    result = enqueue(job, task=scripted_async)
    assert drain() == 3

    assert returned(result) == ["a", "b", Note.objects.get().pk, None]
    assert sorted(ledger.started()) == ["a", "b"]


def test_signals_tell_of_steps_and_suspensions():
    heard = []

    def hear(signal, task_result, step, kind=None, **facts):
        heard.append((task_result.id, step, kind))

    signals.step_finished.connect(hear)
    signals.job_suspended.connect(hear)
    result = enqueue(lambda job: [job.step("charge", int), job.sleep("rest", 1)])
    drain()

    steps = [("charge", "step"), ("rest", None), ("rest", "sleep")]
    assert heard == [(result.id, *step) for step in steps]


def test_inline_runs_steps_and_sleeps_for_no_time():
    with testing.inline(), transaction.atomic():
        result = enqueue(lambda job: [job.step("a", int, "7"), job.sleep("rest", "3d")])

    assert result.return_value == [7, None]


def test_another_backend_runs_steps_without_storing_them(settings):
    backend = f"{djbus.compat.Task.__module__.rpartition('.')[0]}.backends.immediate"
    settings.TASKS = {"default": {"BACKEND": f"{backend}.ImmediateBackend"}}

    def job(job):
        job.sleep("rest", "3d")
        return [job.atomic_step("a", int, "7"), job.each("b", ["x", "y"], print, size=1)]

    assert enqueue(job).return_value == [7, 2]

    async def ajob(job):
        await job.asleep("rest", "3d")
        return [
            await job.astep("a", lambda: asyncio.sleep(0, 1)),
            await job.aatomic_step("b", int, "2"),
            await job.acall("c", djbus.job(child, "c")),
        ]

    assert enqueue(ajob, task=scripted_async).return_value == [1, 2, "c"]
    [error] = enqueue(lambda job: job.receive("a")).errors
    assert "receive() needs djbus.Backend" in error.traceback
