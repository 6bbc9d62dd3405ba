from datetime import timedelta
from uuid import uuid4

import pytest

import djbus
from djbus import compat, signals, testing
from djbus.exceptions import BusError, EntryNotFound
from djbus.models import DeployTask, DeployTaskRun, FinishedJob, Job
from djbus.operations import entries as operations
from tests.deploy.fleet import Host, fail, fired_keys, job_of, mark, retry_in, shown
from tests.support.databases import query
from tests.tasks.listening import listening

pytestmark = pytest.mark.usefixtures("db", "ledger")

REFUSING = {"MIDDLEWARE": "tests.deploy.tasks.Refusing"}


def test_tasks_fire_in_key_order(ledger):
    Host("new", {key: mark(key) for key in ["c", "02", "b", "01"]}).hold().work()

    assert ledger.started() == ["01", "02", "b", "c"]


def test_job_has_the_arguments_and_options_of_its_entry():
    seconds = {"seconds": timedelta(seconds=3), "name": uuid4()}
    options = {"queue_name": "slow", "priority": "7", "expires": timedelta(hours=1)}
    Host("new", {"a": {"task": "tests.project.tasks.mark", "kwargs": seconds, **options}}).hold()

    job = Job.objects.get()
    assert (job.queue, job.priority) == ("slow", 7)
    assert (job.expires_at - job.enqueued_at).total_seconds() == pytest.approx(3600, abs=1)
    assert testing.enqueued()[0].kwargs == seconds


def test_after_waits_until_all_have_succeeded_even_if_no_job_is_kept():
    quiet = {"task": "tests.deploy.tasks.leave_no_trace"}
    tasks = {"a": mark("a", after=["b", "c"]), "b": quiet, "c": mark("c", after="b")}
    host = Host("new", tasks).hold().hold()
    assert fired_keys() == ["b"]

    host.work().hold()
    assert fired_keys() == ["b", "c"]
    host.work().hold()
    assert fired_keys() == ["b", "c", "a"]


def test_after_counts_a_version_from_any_time_but_only_the_present_rollover():
    tasks = {
        "a": mark("a", every_deploy=True, after=["b", "c"]),
        "b": mark("b", every_deploy=True),
        "c": mark("c"),
    }
    Host("old", tasks).hold().work().hold().work().stop()

    host = Host("new", tasks).hold().hold()
    assert fired_keys()[3:] == ["b"]
    host.work().hold()
    assert fired_keys()[3:] == ["b", "a"]


def test_dead_task_holds_its_dependants_until_a_redrive_succeeds(log):
    host = Host("new", {"a": fail("a", 1), "b": mark("b", after="a")}).hold().work().hold()
    assert fired_keys() == ["a"]
    assert log()[-1] == "Deploy task b waits for a (dead)."
    assert shown("b") == (
        "held",
        f"Waiting for a, which is dead. Redrive job {job_of('a')}, to free this.",
    )

    djbus.redrive(job_of("a"))
    host.hold()
    assert shown("b") == ("waiting", "Waiting for a.")
    host.work().hold()
    assert fired_keys() == ["a", "b"]


@pytest.mark.parametrize(
    "end",
    [djbus.cancel, djbus.discard, lambda job: testing.advance(61)],
    ids=["cancelled", "discarded", "expired"],
)
def test_dropped_task_holds_its_dependants_until_an_operator_has_run_it(end):
    host = Host("new", {"a": mark("a", expires=60), "b": mark("b", after="a")}).hold()
    end(job_of("a"))
    host.hold()
    assert shown("b") == (
        "held",
        "Waiting for a, which ended without success. Run that now, to free this.",
    )

    operations.run_now("deploy", "a", "ana")
    host.work().hold()
    assert fired_keys() == ["a", "b"]
    assert shown("a") == (
        "succeeded",
        "Its own job did not succeed, but a later run by an operator did.",
    )


def test_failed_enqueue_stays_owed_and_is_retried_from_5_s_up_to_5_min(settings, log):
    settings.DJBUS = REFUSING
    host = Host("new", {"a": mark("refused"), "b": mark("b")}).hold()
    assert "Deploy task a could not be enqueued, and stays owed: LookupError: no tenant" in log()

    for wait in [5, 10, 20, 40, 80, 160, 300, 300]:
        host.look()
        assert wait - 2 < retry_in("a") <= wait
        testing.advance(wait)
        host.look()
    assert fired_keys() == ["b"]

    settings.DJBUS = {}
    testing.advance(300)
    host.look()
    assert fired_keys() == ["b", "a"]
    assert DeployTask.objects.get(key="a").error == ""


@pytest.mark.parametrize("table", ["djbus_job", "djbus_deploytaskrun"])
def test_database_error_leaves_neither_job_nor_run_and_is_retried(table):
    query(f"ALTER TABLE {table} ADD CONSTRAINT refuses CHECK (false)")
    host = Host("new", {"a": mark("a")}).hold()
    assert (Job.objects.count(), fired_keys()) == (0, [])
    assert "refuses" in DeployTask.objects.get().error
    assert 3 < retry_in("a") <= 5

    query(f"ALTER TABLE {table} DROP CONSTRAINT refuses")
    testing.advance(5)
    host.look()
    assert (Job.objects.count(), fired_keys()) == (1, ["a"])


def test_deploy_that_mends_a_failed_enqueue_does_not_wait_out_the_back_off(settings):
    settings.DJBUS = REFUSING
    Host("broken", {"a": mark("refused")}).hold().stop()
    Host("mended", {"a": mark("a")}).hold()

    assert fired_keys() == ["a"]


def test_disabled_task_stays_owed_through_deploys_and_holds_its_dependants():
    tasks = {"a": mark("a"), "b": mark("b", after="a")}
    first = Host("old", tasks)
    assert operations.switch("deploy", "a", "ana", on=False)
    assert operations.switch("deploy", "a", "bob", on=False) is None
    first.hold().stop()
    host = Host("new", tasks).hold()

    assert fired_keys() == []
    assert shown("a")[0] == "disabled"
    assert shown("a")[1].startswith("Disabled by ana ")
    assert shown("b") == ("held", "Waiting for a, which is disabled.")

    operations.switch("deploy", "a", "ana", on=True)
    host.look()
    assert fired_keys() == ["a"]


@pytest.mark.parametrize("when", [{"version": 2}, {"every_deploy": True}], ids=str)
def test_run_now_skips_the_gate_and_settles_nothing(ledger, when):
    old = Host("old").hold()
    host = Host("new", {"a": mark("a", **when), "b": mark("b", after="a")})

    operations.run_now("deploy", "a", "ana")
    host.work().hold()
    assert (ledger.started(), fired_keys()) == (["a"], [])

    old.stop()
    host.hold().hold()
    assert fired_keys() == ["a"]


@pytest.mark.parametrize(
    ("middleware", "message"), [("Refusing", "no tenant"), ("BadQuery", '"tenants" does not exist')]
)
def test_run_now_that_cannot_enqueue_says_why_and_changes_nothing(settings, middleware, message):
    Host("new", {"a": mark("refused")})
    settings.DJBUS = {"MIDDLEWARE": f"tests.deploy.tasks.{middleware}"}

    with pytest.raises(BusError, match=message):
        operations.run_now("deploy", "a", "ana")
    assert (DeployTaskRun.objects.count(), DeployTask.objects.get().failures) == (0, 0)


def test_unknown_key_is_refused():
    with pytest.raises(EntryNotFound, match="'nope'"):
        operations.run_now("deploy", "nope", "ana")
    with pytest.raises(EntryNotFound, match="'nope'"):
        operations.switch("deploy", "nope", "ana", on=False)


def test_each_job_is_announced_once():
    with (
        listening(signals.deploy_task_enqueued) as received,
        listening(compat.task_signals.task_enqueued) as enqueued,
    ):
        Host("new", {"a": mark("a", version=2), "b": mark("b", every_deploy=True)}).hold().hold()
        operations.run_now("deploy", "a", "ana")

    assert [(one.key, one.version, one.revision, one.by) for one in received] == [
        ("a", "2", "new", None),
        ("b", None, "new", None),
        ("a", "2", "new", "ana"),
    ]
    jobs = [str(job.id) for job in Job.objects.order_by("id")]
    assert [one.result.id for one in received] == [one.result.id for one in enqueued] == jobs


def test_run_keeps_its_outcome_after_the_job_is_deleted():
    Host("new", {"a": mark("a")}).hold().work().hold()
    testing.advance(timedelta(days=8))

    assert not FinishedJob.objects.exists()
    assert shown("a")[1].startswith("Ran on new, ")
