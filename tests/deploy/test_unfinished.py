"""A deploy task is done only when its steps and its continuations are."""

import pytest
from django.core.management import call_command

import djbus
from djbus import testing
from djbus.insight.base.snapshot import reading
from djbus.insight.entries import deploys
from djbus.models import DeadJob, DeployTaskRun, FinishedJob, Job
from djbus.operations import entries
from tests.deploy.fleet import Host, fired_keys, job_of, mark, shown
from tests.support.jobs import LEASE
from tests.support.waiting import stays_true, wait_for


def declared(task, *args, **more):
    fill = {"task": f"tests.deploy.tasks.{task}", "args": list(args), **more}
    return {"fill": fill, "warm": mark("warm", after="fill")}


def due(host):
    Job.objects.filter(state__in=["scheduled", "retrying"]).update(run_at="2000-01-01T00:00Z")
    host.work().look()


@pytest.mark.parametrize(
    ("task", "way"), [("in_pieces", "one"), ("in_pieces", "many"), ("in_unique_pieces", "one")]
)
def test_entry_is_done_with_its_last_continuation(db, task, way):
    host = Host("a", declared(task, 3, way)).hold().work()
    for _ in range(3):
        host.look()
        assert fired_keys() == ["fill"]
        assert f"continued as job {Job.objects.get().id}." in shown("fill")[1]
        assert shown("warm") == ("waiting", "Waiting for fill.")
        due(host)

    assert fired_keys() == ["fill", "warm"]
    assert shown("fill")[1].startswith("Ran on a")
    assert DeployTaskRun.objects.filter(key="fill").count() == 2
    with reading() as snapshot:
        assert [one.state for one in deploys.run_page(snapshot, "fill", 1).rows] == ["succeeded"]


def test_dead_continuation_holds_the_dependants_until_it_is_redriven(db, ledger):
    host = Host("a", declared("in_pieces", 2, "failing")).hold().work()
    due(host)
    dead = DeadJob.objects.get().id
    assert shown("fill")[0] == "dead"
    assert f"Redrive job {dead}" in shown("warm")[1]

    djbus.redrive(dead)
    host.work().look()
    assert fired_keys() == ["fill"]
    due(host)
    assert fired_keys() == ["fill", "warm"]


def test_run_now_makes_up_for_a_cancelled_continuation_once_its_own_have_ended(db):
    host = Host("a", declared("in_pieces", 1)).hold().work()
    djbus.cancel(job_of("fill"))
    host.look()
    assert (shown("fill")[0], shown("warm")[0]) == ("cancelled", "held")

    entries.run_now("deploy", "fill", "ana")
    host.work().look()
    assert fired_keys() == ["fill"]
    due(host)
    assert fired_keys() == ["fill", "warm"]


@pytest.mark.parametrize("when", [{"version": 1}, {"every_deploy": True}])
@pytest.mark.parametrize("call", [("sleeper",), ("in_pieces", 1)])
def test_later_code_carries_on_without_the_entry_but_older_code_does_not(db, call, when):
    Host("old").hold().stop()
    host = Host("a", declared(*call, **when)).hold().work()
    host.stop()
    job = Job.objects.get().id

    testing.advance(61)
    Host("old").work().stop()
    assert Job.objects.get().cause == "unknown_task"

    due(Host("later"))
    assert FinishedJob.objects.get(pk=job).outcome == "succeeded"


def test_page_and_command_show_the_bar_and_the_time_left(transactional_db, admin_client, capsys):
    Host("a", declared("resting_backfill")).hold().work()

    page = admin_client.get("/bus/deploy/").content.decode()
    call_command("bus", "deploy")
    printed = " ".join(capsys.readouterr().out.split())

    assert '<progress value="250" max="1000"' in page
    assert "[#####---------------] 25%" in printed
    assert "of work left" in page
    assert "of work left" in printed


def test_wait_and_a_later_entry_outlast_a_sleep_and_a_backfill(site, ledger):
    tasks = declared("backfill") | {"hook": declared("from_hook", 1)["fill"]}
    tasks["warm"]["after"] = ["fill", "hook"]
    settings = {"LEASE": LEASE, "DEPLOY_TASKS": tasks}
    project = site(DJBUS=settings, env={"DJBUS_REVISION": "a"})
    project.runbus()
    waiting = project.start("manage.py", "bus", "deploy", "--wait")
    ledger.release("page 0")
    wait_for(lambda: ledger.starts("page 2"))

    wait_for(lambda: "50%" in waiting.log)
    assert (shown("fill")[0], shown("hook")[0]) == ("running", "running")
    ledger.release("page 2")
    wait_for(lambda: shown("fill")[0] == "succeeded")
    stays_true(lambda: "warm" not in fired_keys() and waiting.status is None, 1.2)
    ledger.release("hook")

    assert waiting.wait() == 0
    assert ledger.started()[-2:] == ["last piece", "warm"]


def test_event_loop_of_later_code_carries_on_a_sleeper(site):
    Host("a", declared("async_sleeper")).hold().work().stop()
    job = Job.objects.get().id
    testing.advance(61)

    workers = {"async": {"queues": ["default"], "coroutines": 5}}
    site(DJBUS={"WORKERS": workers}, env={"DJBUS_REVISION": "b"}).manage("runbus", "--burst")

    assert FinishedJob.objects.get(pk=job).outcome == "succeeded"
