"""Tasks and their revisions, from stored outcomes to the verdict, the pages and the command."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.models import Declaration, Process, Release, Rollup, TaskRevision
from djbus.runtime import manifest
from djbus.store import outcomes, upkeep
from djbus.store.fleet import processes
from djbus.store.outcomes import Failure, Setback, Success
from tests.dashboard import rows
from tests.dashboard.visitor import staff
from tests.insight import fleet

pytestmark = pytest.mark.django_db


@djbus.task(max_attempts=30, timeout="2m", concurrency=djbus.Concurrency(500, key=lambda: "all"))
def refund():
    pass


@djbus.task
def charge():
    pass


PAGE = f"/bus/tasks/{charge.module_path}/"


def start(revision):
    return [fleet.register(role, revision=revision, **facts) for role, facts in _ROLES.items()]


_ROLES = {"supervisor": {}, "worker": {"queues": ["*"], "threads": 2}}


def work(host, count, *, failing=0, seconds=0.02, message="Card {} was declined"):
    """The worker runs so many jobs, of which `failing` in each 25 die."""
    worker = Process.objects.get(pk=host[1])
    djbus.enqueue_many([djbus.job(charge)] * count)
    took = round(seconds * 1e6)
    ends = [
        Setback(
            *(job.id, job.number, "dead", 0, 0, took),
            *(Failure("builtins.ValueError", message.format(job.id), ""), "exhausted"),
        )
        if place % 25 < failing
        else Success(job.id, job.number, 0, took, None)
        for place, job in enumerate(fleet.claim(worker.id, count))
    ]
    outcomes.settle(Caller(), ends, worker.revision)
    upkeep.roll_up(Caller(), 3600)


def regressions():
    return [one for one in djbus.health().reasons if one.code == "task_regressed"]


def bus(*words):
    call_command("bus", *words, stdout=(out := StringIO()))
    return out.getvalue()


@pytest.fixture
def canary():
    old, new = start("v2"), start("v3")
    # The new revision happens to get the task's first job.
    work(new, 50, failing=16, seconds=0.6)
    work(old, 100)
    work(new, 50, failing=16, seconds=0.6)
    return old, new


def test_every_surface_says_which_release_broke_the_task(ana, canary):
    [reason] = regressions()
    said = "charge has failed 64% of its attempts and run 30 times slower since v3, "

    assert str(reason).replace("`", "").startswith(said)
    facts = [reason.facts[name] for name in ("task", "revision", "previous_revision", "verdict")]
    assert facts == [charge.module_path, "v3", "v2", "degraded"]
    assert "declined" not in str(reason.facts)
    for url in ("/bus/", "/bus/insights/", "/bus/tasks/", PAGE):
        assert said in ana.refresh(url).text, url
    assert PAGE in [one["href"] for one in ana.refresh("/bus/").all("a", class_="bus-button")]
    assert ana.get("/bus/readyz").status_code == 200
    page = ana.refresh(PAGE)
    assert page.column("Revisions", "Attempts") == ["100", "100"]
    assert [one.split("%")[0] for one in page.column("Revisions", "Failure rate")] == ["64", "0"]
    assert "0% on v2" in page.column("Revisions", "Failure rate")[0]


def test_withdrawing_a_canary_ends_the_reason_and_marks_the_return_once(ana, canary):
    for _ in range(2):
        processes.beat(Caller(), [], fleet.LEASE, canary[1])

    assert regressions() == []
    marks = Release.objects.order_by("id").values_list("revision", "withdrawn")
    assert list(marks) == [("v2", None), ("v3", None), ("v2", "v3")]
    newest = ana.refresh("/bus/insights/").one(class_="bus-releases").all("li")[0]
    assert newest.text.startswith("v2 again, as v3 was withdrawn")

    fleet.register("supervisor", revision="v3", born=-1000.0)
    assert Release.objects.latest("id").revision == "v3"


def test_reason_ends_when_the_task_recovers_and_not_when_the_fleet_stops(canary):
    Process.objects.all().delete()
    assert len(regressions()) == 1

    work(start("v3"), 60)
    assert regressions() == []


def test_retries_of_one_bad_job_do_not_blame_a_release():
    work(start("v2"), 100)
    new = start("v3")
    work(new, 20)
    charge.using(max_attempts=50).enqueue()
    for _ in range(40):
        [job] = fleet.claim(new[1])
        outcomes.settle(Caller(), [Setback(job.id, job.number, "failed", 0, 0, 10)], "v3")
    upkeep.roll_up(Caller(), 3600)

    assert TaskRevision.objects.get(revision="v3").failed == 40
    assert regressions() == []


@pytest.mark.parametrize("atomic", [False, True])
def test_success_is_counted_for_the_revision_that_ran_it_for_ninety_days(settings, atomic):
    settings.DJBUS = {**getattr(settings, "DJBUS", {}), "REVISION": "v7"}
    charge.using(atomic=atomic).enqueue()
    testing.drain()
    upkeep.roll_up(Caller(), 3600)

    assert list(TaskRevision.objects.values_list("revision", "succeeded")) == [("v7", 1)]
    TaskRevision.objects.update(last_at=rows.ago(days=91))
    upkeep.prune_statistics(Caller())
    assert not TaskRevision.objects.exists()


def test_list_has_declared_tasks_that_never_ran_with_their_options_and_sorts(ana):
    manifest.declare(Caller(), "host", "v1", 60, manifest.read().declared)
    rows.figures("tests.dashboard.test_tasks.gone")
    work(start("v1"), 25, failing=5, seconds=9)

    def listed(**query):
        page = ana.refresh("/bus/tasks/", q=" Dashboard.TEST_tasks.", **query)
        return [one.rpartition(".")[2].split()[0] for one in page.column("Tasks", "Task")], page

    names, page = listed()
    assert names == ["gone", "charge", "refund"]
    assert page.column("Tasks", "Failure rate")[:2] == ["2.8%", "20%"]
    assert page.column("Tasks", "Task")[0].endswith("Not declared")
    assert page.column("Tasks", "Options")[2:] == [
        "max_attempts=30 timeout=2m concurrency=Concurrency(limit=500, key=<lambda>)",
    ]
    assert listed(sort="Failures")[0] == ["charge", "gone", "refund"]
    assert listed(sort="mean", reverse=1)[0] == ["gone", "charge", "refund"]
    assert listed(sort="task", reverse=1)[1].one("th", aria_sort="descending").text == "Task"
    assert not Declaration.objects.filter(definition__icontains=" at 0x").exists()


def test_unknown_task_has_no_page(ana):
    for path in ("shop.nothing", "~00", "a/../b"):
        assert ana.get(f"/bus/tasks/{path}/").status_code == 404


def test_errors_are_grouped_and_their_messages_need_the_permission(ana):
    viewer = staff("view_bus")
    host = start("v1")
    work(host, 3, failing=25)
    work(host, 2, failing=25, message="<b>Bank</b> is closed")

    page = ana.refresh(PAGE)
    assert page.column("Errors", "Attempts") == ["3", "2"]
    assert "<b>Bank</b> is closed" in page.column("Errors", "Error")[1]
    assert viewer.refresh(PAGE).column("Errors", "Error") == ["ValueError"] * 2


def test_peak_is_the_busiest_minute_in_every_period_even_after_the_minutes_have_gone(ana):
    work(start("v1"), 166)

    def caption(period):
        return ana.refresh("/bus/insights/", period=period).one(id="caption-throughput").text

    said = {caption(period) for period in ("1h", "6h", "24h", "7d", "30d")}
    Rollup.objects.filter(span=60).delete()
    assert {*said, caption("30d")} == {"166 attempts ended; at the peak, 166 a minute."}


def test_command_lists_tasks_and_shows_one_by_the_end_of_its_path(canary):
    [first, *_] = json.loads(bus("tasks", "--sort", "Failures", "--json"))["items"]
    one = json.loads(bus("tasks", "TEST_tasks.charge", "--period", "1 hour", "--json"))

    assert (first["task"], first["failure_rate"]) == (charge.module_path, 0.32)
    assert [reason["code"] for reason in first["reasons"]] == ["task_regressed"]
    compared = [(each["revision"], each["previous_revision"]) for each in one["revisions"]]
    assert compared == [("v3", "v2"), ("v2", None)]
    assert [(each["attempts"], each["revisions"]) for each in one["errors"]] == [(64, ["v3"])]
    assert "was declined" in " ".join(bus("tasks", charge.module_path).split())
    assert "32%" in bus("tasks", "--search", "charge")
    for words, cause in ((["nothing"], "No task"), (["--sort", "age"], "Choose from")):
        with pytest.raises(CommandError, match=cause):
            bus("tasks", *words)


def test_run_times_of_a_single_hour_are_drawn_as_dots(ana, canary):
    assert len(ana.open(PAGE).all("path", class_="bus-dot")) == 2
