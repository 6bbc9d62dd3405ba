"""The gate, with real hosts on several revisions."""

import random
import time
from contextlib import suppress

import psutil
import pytest

from djbus.models import DeployTaskRun, FinishedJob, Job, Rollout
from tests.deploy.fleet import fired, fired_keys, mark
from tests.project import tasks
from tests.support.databases import query
from tests.support.jobs import LEASE, returned
from tests.support.waiting import stays_true, wait_for


@pytest.fixture
def code(site):
    def code(revision, entries, lease=LEASE):
        settings = {"LEASE": lease, "DEPLOY_TASKS": entries}
        return site(DJBUS=settings, env={"DJBUS_REVISION": revision})

    return code


def entries(version):
    return {
        "fill": mark(f"fill {version}", version=version),
        "warm": mark("warm", every_deploy=True, after="fill"),
    }


def test_rollout_rollback_and_roll_forward(code, ledger):
    def has_run(*names):
        before = len(expected)
        expected.extend(names)
        wait_for(lambda: len(ledger.ends()) >= len(expected))
        assert ledger.started() == expected
        return {entry.pid for entry in ledger.starts()[before:]}

    expected = []
    others = {"typo": {"task": "shop.nope"}, "check": {"command": "check"}}
    a, b = code("a", entries(1) | others), code("b", entries(2))
    host = a.runbus()
    has_run("fill 1", "warm")
    assert "revision a (from DJBUS_REVISION)" in " ".join(host.output.split())
    assert 'An entry is skipped: DJBUS["DEPLOY_TASKS"]["typo"]' in host.log
    assert "System check identified" in FinishedJob.objects.get(labels__command="check").result

    new = b.runbus().registered()
    wait_for(lambda: "fill, warm wait for the processes that are not on b: " in new.log)
    stays_true(lambda: ledger.started() == expected, LEASE * 1.5)
    assert new.log.count("that are not on b") == 1
    host.stop()
    assert has_run("fill 2", "warm") == {new.workers()[0].pid}

    for deployment in (a, b):
        new.stop()
        new = deployment.runbus()
        has_run("warm")
    assert [revision for key, _, revision in fired() if key == "warm"] == list("abab")


def test_old_host_down_for_3_s_holds_the_gate_and_a_later_revision_takes_over(code, ledger):
    lease = 6
    old = code("a", {}, lease)
    old.runbus().registered().stop()
    back_at = time.monotonic() + 3
    abandoned = code("b", entries(2), lease).runbus().registered()
    stays_true(lambda: not fired(), back_at - time.monotonic())
    host = old.runbus().registered()
    stays_true(lambda: not fired(), lease)

    last = code("c", entries(2)).runbus().registered()
    host.stop()
    abandoned.stop()
    wait_for(lambda: ledger.ends("warm"))

    assert fired() == [("fill", "version 2", "c"), ("warm", "rollover 1", "c")]
    assert {entry.pid for entry in ledger.starts()} == {last.workers()[0].pid}


def test_old_worker_that_returns_after_the_firing_does_not_run_the_jobs(code, ledger):
    def slow(version):
        both = {"fill": {"version": version}, "warm": {"every_deploy": True}}
        return {key: mark(key, queue_name="slow", **when) for key, when in both.items()}

    new = code("b", slow(2))
    new.runbus("--queues", "default")
    wait_for(lambda: len(fired()) == 2)

    code("a", slow(1)).runbus()
    wait_for(lambda: Job.objects.filter(unknown_since__isnull=False, attempts=0).count() == 2)
    assert ledger.started() == []


def test_three_hosts_fire_each_task_once_and_in_order_under_kill_9(code, ledger):
    # Each firing lingers between its job and its run, and again before it commits.
    query(
        """
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.03); RETURN NEW; END';
        CREATE TRIGGER early BEFORE INSERT ON djbus_deploytaskrun
        FOR EACH ROW EXECUTE FUNCTION linger();
        CREATE TRIGGER late AFTER INSERT ON djbus_deploytaskrun
        FOR EACH ROW EXECUTE FUNCTION linger()
        """
    )
    keys = [f"{number:03}" for number in range(120)]
    deployment = code("b", {key: mark(key, queue_name="unserved") for key in keys})
    hosts = [deployment.runbus("--queues", "default") for _ in range(3)]
    try:
        for host in hosts:
            host.registered()
        kills = 0
        for count in sorted(random.sample(range(5, 80), 5)):
            wait_for(lambda count=count: DeployTaskRun.objects.count() >= count)
            kills += kill_while_firing(hosts)
        hosts[0].kill()
        wait_for(lambda: len(fired()) >= len(keys))
    finally:
        for host in hosts:
            host.kill()
        query("DROP FUNCTION linger CASCADE")

    assert kills
    assert fired_keys() == keys
    jobs = DeployTaskRun.objects.order_by("id").values_list("job_id", flat=True)
    assert list(Job.objects.order_by("id").values_list("id", flat=True)) == list(jobs)


def kill_while_firing(hosts):
    """Kills a scheduler, and ends the transaction that is firing as a lost host's would end."""
    host = random.choice(hosts)
    for child in psutil.Process(host.pid).children():
        with suppress(psutil.NoSuchProcess):
            if child.cmdline()[-1:] == ["scheduler"]:
                child.kill()
    lingering = "wait_event = 'PgSleep' AND datname = current_database()"
    return len(query(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {lingering}"))


def test_burst_fires_nothing_however_long_it_runs(code, ledger):
    held = tasks.hold.enqueue("held")
    burst = code("b", entries(1)).runbus("--burst")
    wait_for(lambda: Rollout.objects.filter(settled="b").exists())
    ledger.release("held")

    assert (burst.wait(), fired()) == (0, [])
    assert returned(held)
