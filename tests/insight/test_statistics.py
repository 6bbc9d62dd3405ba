import math
import random
from datetime import timedelta

import pytest
from django.db.models import F, Sum
from django.db.models.functions import Now

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import reading
from djbus.insight.statistics import captions
from djbus.insight.statistics import reads as statistics_reads
from djbus.models import Activity, FinishedJob, Gauge, Release, Rollup, Series, Tally
from djbus.store import upkeep
from djbus.store.outcomes import Setback, Success
from tests.insight import fleet
from tests.tasks.samples import echo, fail, run

pytestmark = pytest.mark.django_db


def figures(window="1h"):
    while upkeep.roll_up(Caller(), 3600):
        continue
    with reading() as snapshot:
        return statistics_reads.figures(snapshot, statistics_reads.WINDOWS[window])


def totals(window="1h"):
    return {name: sum(counts) for name, counts in figures(window).outcomes.items() if any(counts)}


@pytest.mark.parametrize(
    "options", [{}, {"keep": 0}, {"atomic": True}, {"atomic": True, "keep": 0}], ids=str
)
def test_each_outcome_is_counted_once(options):
    echo.using(**options).enqueue()
    fail.using(max_attempts=5, **options).enqueue(2)
    dead = fail.using(max_attempts=2, **options).enqueue()
    djbus.cancel(echo.using(**options).enqueue())
    testing.drain(scheduled=True, raise_errors=False)
    djbus.discard(dead)

    for window in statistics_reads.WINDOWS:
        assert totals(window) == {"succeeded": 2, "failed": 3, "dead": 1, "dropped": 2}


@pytest.mark.parametrize(
    ("kind", "counted"),
    [("crashed", {"failed": 1}), ("snoozed", {}), ("unstarted", {}), ("unknown_task", {})],
)
def test_of_claims_that_spend_no_attempt_only_a_crash_is_a_failure(kind, counted):
    echo.enqueue()
    [job] = fleet.claim(fleet.worker())
    fleet.settle(Setback(job.id, job.number, kind))

    assert totals() == counted


def test_repeated_and_fenced_outcomes_are_not_counted():
    echo.enqueue()
    worker = fleet.worker()
    [old] = fleet.claim(worker)
    failure = Setback(old.id, old.number, "failed", 0, 0, 10)
    fleet.settle(failure)
    [new] = fleet.claim(worker)
    success = Success(new.id, new.number, 0, 10, None)

    for outcome in (failure, success._replace(claim=old.number), success, success):
        fleet.settle(outcome)

    assert totals() == {"succeeded": 1, "failed": 1}


def test_figures_outlive_the_jobs():
    run(echo.enqueue())
    testing.advance(timedelta(days=400))

    assert (FinishedJob.objects.count(), totals()) == (0, {"succeeded": 1})


def test_tallies_are_folded_in_batches_and_added_to_earlier_ones(monkeypatch):
    monkeypatch.setattr(upkeep, "PRUNE_BATCH", 2)
    for total in (5, 10):
        djbus.enqueue_many([djbus.job(echo)] * 5)
        testing.drain()

        assert (totals(), Tally.objects.count()) == ({"succeeded": total}, 0)
        assert Series.objects.filter(span=60, kind="run").aggregate(n=Sum("value")) == {"n": total}


@pytest.mark.parametrize("typical", [0.001, 0.3, 600])
def test_percentiles_are_within_13_percent(typical):
    chance = random.Random(typical)
    runs = sorted(typical * chance.lognormvariate(0, 1) for _ in range(400))
    djbus.enqueue_many([djbus.job(echo)] * len(runs))
    testing.advance(5000)
    jobs = fleet.claim(fleet.worker(), len(runs))
    fleet.settle(
        *(
            Success(job.id, job.number, 0, round(seconds * 1e6), None)
            for job, seconds in zip(jobs, runs, strict=True)
        )
    )

    found = figures()
    for rank in statistics_reads.PERCENTILES:
        truth = runs[math.ceil(len(runs) * rank / 100) - 1]
        assert found.run.overall[rank] == pytest.approx(truth, rel=0.13)
        assert found.wait.overall[rank] == pytest.approx(5000, rel=0.13)
    [task] = found.slowest
    assert (task.mean_run, task.longest_run) == pytest.approx((sum(runs) / 400, runs[-1]), 0.001)


def test_outcome_is_shown_at_its_time_and_only_in_windows_that_reach_it(naive_times):
    run(fail.using(max_attempts=1).enqueue())
    Tally.objects.update(at=F("at") - timedelta(days=3))
    at = Tally.objects.get().at

    assert (totals("24h"), totals("7d")) == ({}, {"dead": 1})
    week = figures("7d")
    start = week.starts[week.outcomes["dead"].index(1)]
    assert start <= at < start + timedelta(seconds=week.window.step)
    assert [(task.task, task.failures) for task in week.most_failing] == [(fail.module_path, 1)]


def test_captions_say_what_was_counted_or_that_nothing_was():
    assert str(captions.throughput(figures())) == "No attempt ended in this period."
    assert str(captions.run_time(figures())) == "No attempt was timed in this period."

    run(echo.enqueue())
    assert str(captions.throughput(figures())) == "1 attempt ended; at the peak, 1 a minute."
    assert ", 95% within " in str(captions.run_time(figures()))


def reading_after(seconds):
    Gauge.objects.update(read_at=Now() - timedelta(seconds=seconds))
    upkeep.roll_up(Caller(), 50)
    gauge = Gauge.objects.get(name="default")
    return pytest.approx((gauge.ready, gauge.rate, gauge.trend), rel=0.2, abs=1e-6)


def test_gauge_follows_the_rate_and_the_backlog():
    worker = fleet.worker()

    def work(jobs):
        fleet.settle(*(Success(j.id, j.number, 0, 1, None) for j in fleet.claim(worker, jobs)))

    djbus.enqueue_many([djbus.job(echo)] * 500)
    assert reading_after(100) == (500, 0, 0)
    work(200)
    assert reading_after(100) == (300, 2, -2)
    work(100)
    djbus.enqueue_many([djbus.job(echo)] * 400)
    assert reading_after(10) == (300, 2, -2), "too soon for another reading"
    assert reading_after(100) == (600, 1, 3)
    assert max(depth or 0 for depth in figures().depth) == 600

    work(600)
    assert reading_after(100) == (0, 6, 0)
    reading_after(600)
    assert reading_after(600) == (0, 0, 0)


def test_minutes_are_forgotten_after_two_days_and_the_rest_after_ninety():
    run(echo.enqueue())
    djbus.pause("mail")
    for revision in ("old", "current"):
        Release.objects.create(at=Now(), revision=revision)
    figures()

    def left_after(days):
        passed = timedelta(days=days)
        for model, time in [
            (Rollup, "start"),
            (Series, "start"),
            (Activity, "at"),
            (Release, "at"),
        ]:
            model.objects.update(**{time: F(time) - passed})
        upkeep.prune_statistics(Caller())
        spans = [{row.span for row in model.objects.all()} for model in (Rollup, Series)]
        return *spans, Activity.objects.count(), {row.revision for row in Release.objects.all()}

    assert left_after(1) == ({60, 3600}, {60, 3600}, 1, {"old", "current"})
    assert left_after(88) == ({3600}, {3600}, 1, {"old", "current"})
    assert left_after(2) == (set(), set(), 0, {"current"})


def test_each_change_of_revision_is_marked_once():
    for revision in ["a", "a", "", "b", "b", "a"]:
        fleet.register("supervisor", revision=revision)
    fleet.register("worker", revision="c")

    assert [change.revision for change in figures().releases] == ["a", "b", "a"]


def test_old_host_that_registers_anew_marks_no_release():
    fleet.register("supervisor", revision="new")
    fleet.register("supervisor", revision="old", born=-1000.0)

    assert [release.revision for release in Release.objects.all()] == ["new"]
