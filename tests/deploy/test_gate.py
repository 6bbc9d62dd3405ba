from datetime import timedelta

import pytest
from django.db.models import F

from djbus import testing
from djbus.db.caller import Caller
from djbus.deploy import firing
from djbus.models import DeployTaskRun, FinishedJob, Job, Process, Rollout
from tests.deploy.fleet import Host, fired, fired_keys, mark
from tests.insight.fleet import LEASE, register, silence

pytestmark = pytest.mark.usefixtures("db", "ledger")

ONCE = {"fill": mark("fill")}
ALWAYS = {"warm": mark("warm", every_deploy=True)}


def test_gate_opens_after_one_whole_lease_and_fires_once():
    host = Host("new", ONCE).hold(0.9)
    assert fired() == []

    host.hold(0.1).hold(5)
    assert fired() == [("fill", "version 1", "new")]
    assert Job.objects.get().id == DeployTaskRun.objects.get().job_id


@pytest.mark.parametrize(
    ("role", "status", "revision"),
    [
        ("worker", "draining", "old"),
        ("worker", "starting", "old"),
        ("supervisor", "up", "old"),
        ("web", "up", "old"),
        ("web", "up", ""),
    ],
)
def test_any_other_process_holds_the_gate_until_a_lease_after_it_is_gone(role, status, revision):
    other = register(role, status, revision=revision)
    host = Host("new", ONCE).hold(5)

    silence(other)
    host.hold(0.9)
    assert fired() == []
    host.hold(0.1)
    assert fired_keys() == ["fill"]


def test_gate_needs_a_worker_that_has_loaded_the_code():
    worker = register("worker", "starting", revision="new")
    host = Host("new", ONCE, roles=["scheduler"]).hold(5)
    assert fired() == []

    Process.objects.filter(pk=worker).update(ready=True)
    host.hold()
    assert fired_keys() == ["fill"]


def test_nothing_fires_without_a_revision():
    Host("", ONCE | ALWAYS).hold(5)

    assert fired() == []


@pytest.mark.parametrize("seen", [True, False], ids=["seen", "between two looks"])
def test_old_host_that_comes_and_goes_starts_the_lease_again(seen):
    host = Host("new", ONCE).hold(0.9)
    old = Host("old")
    if seen:
        host.look()
    old.stop()

    host.hold(0.9)
    assert fired() == []
    host.hold(0.1)
    assert fired_keys() == ["fill"]


def test_time_in_which_nobody_looked_does_not_count():
    host = Host("new", ONCE).hold(0.9)
    Rollout.objects.update(checked_at=F("checked_at") - timedelta(seconds=2 * LEASE))

    host.hold(0.9)
    assert fired() == []


def test_gate_is_checked_again_in_the_transaction_that_fires():
    host = Host("new", ONCE)
    Host("new").hold()
    late = register("web", revision="old")

    assert firing.fire(Caller(), host.declared[0], "new", 1) is None
    silence(late)
    assert (fired(), Job.objects.count()) == ([], 0)


def test_gate_is_checked_at_least_every_five_seconds():
    host = Host("new", ONCE)

    assert host.look() <= 1
    assert host.hold().look() < 5


def test_version_never_runs_again_and_every_deploy_runs_at_each_rollover():
    for revision, version in [("a", 1), ("a", "1"), ("b", 2), ("a", 1.0), ("b", " 2 "), ("c", "2")]:
        Host(revision, {"fill": mark("fill", version=version)} | ALWAYS).hold().work().stop()

    assert [run[1:] for run in fired() if run[0] == "fill"] == [
        ("version 1", "a"),
        ("version 2", "b"),
    ]
    assert [run[2] for run in fired() if run[0] == "warm"] == list("ababc")
    assert FinishedJob.objects.filter(outcome="succeeded").count() == 7


def test_version_does_not_run_again_when_its_entry_returns_after_a_year():
    Host("a", ONCE).hold().work().stop()
    without = Host("b", ALWAYS).hold()
    DeployTaskRun.objects.update(at=F("at") - timedelta(days=365))
    testing.advance(timedelta(days=365))
    without.work().hold().stop()
    Host("c", ONCE).hold()

    assert fired_keys() == ["fill", "warm"]


def test_rollback_from_code_without_entries_is_a_rollover():
    for revision, tasks in [("a", ALWAYS), ("b", {}), ("a", ALWAYS)]:
        Host(revision, tasks).hold().stop()

    assert fired() == [("warm", "rollover 1", "a"), ("warm", "rollover 3", "a")]


def test_abandoned_rollout_is_no_rollover_and_the_next_one_takes_over():
    old = Host("a", ALWAYS).hold()
    Host("b", ONCE | ALWAYS).hold(5).stop()
    old.hold(5).stop()
    Host("c", ONCE | ALWAYS).hold()

    assert fired() == [
        ("warm", "rollover 1", "a"),
        ("fill", "version 1", "c"),
        ("warm", "rollover 2", "c"),
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [({}, ONCE), (ONCE, {"fill": mark("fill", version=2)}), (ALWAYS, ALWAYS)],
    ids=["no such key", "another version", "another rollover"],
)
def test_old_worker_leaves_the_job_to_one_that_declares_it(ledger, old, new):
    host = Host("new", new).hold()

    Host("old", old).work()
    assert (ledger.started(), Job.objects.get().attempts) == ([], 0)

    testing.advance(2)
    host.work()
    assert ledger.started() == list(new)


def test_jobs_that_a_revision_left_unrun_are_run_by_the_next(ledger):
    Host("b", ONCE | ALWAYS).hold().stop()
    Host("c", ONCE | ALWAYS).hold().work()

    assert ledger.started() == ["fill", "warm", "warm"]


def test_log_says_what_it_waits_for_once_for_each_change(log):
    old = register("web", revision="old", host="web-1")
    pid = Process.objects.get().pid
    host = Host("new", ONCE | {"later": mark("later", after="fill")}, roles=["scheduler"]).hold()
    waits = "Deploy tasks fill, later wait for"
    assert log() == [f"{waits} the processes that are not on new: web on web-1 (pid {pid}, old)."]

    silence(old)
    host.hold()
    assert log() == [f"{waits} a worker on new."]

    register("worker", revision="new")
    host.hold(0.5)
    assert log() == [f"{waits} the fleet to have been on new for one lease."]

    host.hold().hold()
    assert log() == [
        f"Deploy task fill is job {Job.objects.get().id}, on new.",
        "Deploy task later waits for fill.",
    ]


def test_tests_fire_no_deploy_task(settings):
    settings.DJBUS = {"REVISION": "new", "DEPLOY_TASKS": ONCE | ALWAYS}
    testing.advance(3600)

    assert (testing.drain(scheduled=True), fired()) == (0, [])
