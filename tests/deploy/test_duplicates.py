"""An entry's job is its own: no duplicate and no copy counts as its run."""

import json

import pytest

import djbus
from djbus import testing
from djbus.db import routines
from djbus.exceptions import BusError
from djbus.models import DeployTask, DeployTaskRun, FinishedJob, Job
from djbus.operations import entries as operations
from djbus.operations import steps
from djbus.tasks.entries.stored_call import StoredCall
from tests.deploy import tasks
from tests.deploy.fleet import Host, fired_keys, job_of, mark, shown
from tests.project.tasks import noop
from tests.recurring.hosts import elapse, entry, fire, history, ticks
from tests.recurring.tasks import which_tick
from tests.support.databases import connect, query

pytestmark = pytest.mark.usefixtures("db", "ledger")

each_policy = pytest.mark.parametrize(
    "task",
    [tasks.reindex, tasks.reindex_latest, tasks.reindex_alone],
    ids=lambda task: task.unique.on_conflict,
)


def results():
    return list(FinishedJob.objects.order_by("id").values_list("result", flat=True))


@each_policy
def test_deploy_task_stays_owed_until_its_unique_key_is_free(task):
    holder = task.enqueue("some")
    host = Host("new", {"a": {"task": task.module_path}}).hold()

    assert (fired_keys(), shown("a")[0]) == ([], "failing")
    assert DeployTask.objects.get().error == f"Job {holder.id} holds its unique key."
    with pytest.raises(BusError, match=f"Job {holder.id} holds"):
        operations.run_now("deploy", "a", "ana")

    host.work()
    elapse(5)
    host.hold().work()
    assert (results(), shown("a")[0]) == (['"some"', '"all"'], "succeeded")


@each_policy
def test_tick_is_skipped_while_another_job_holds_the_unique_key(task):
    holder = task.enqueue("some")
    djbus.schedule("index", djbus.job(task), 60)

    testing.advance(60)
    with pytest.raises(BusError, match=f"Job {holder.id} holds"):
        operations.run_now("recurring", "index", "ana")

    [skipped] = history("index")
    assert (skipped.skipped, skipped.behind, entry("index").failures) == (
        "overlap",
        int(holder.id),
        0,
    )
    testing.drain()
    testing.advance(60)
    testing.drain()
    assert results() == ['"some"', '"all"']


@pytest.mark.django_db(transaction=True)
def test_duplicate_in_an_open_transaction_holds_up_no_other_entry():
    for key, task in (("a", tasks.reindex), ("b", noop)):
        djbus.schedule(key, djbus.job(task), 60)
    host = Host("new", {"a": {"task": tasks.reindex.module_path}, "b": mark("b")})
    elapse(60)

    with connect(autocommit=False) as other:
        holder = StoredCall.of(tasks.reindex, (), {}).build({}).as_json()
        other.execute(routines.bind("SELECT djbus_enqueue_row(%s)"), [json.dumps(holder)])
        query("SET statement_timeout = '5s'")
        try:
            fire()
            host.hold()
        finally:
            query("RESET statement_timeout")
        other.rollback()

    assert (ticks("a"), len(ticks("b")), fired_keys()) == ([], 1, ["b"])
    elapse(5)
    fire()
    assert len(ticks("a")) == 1


def test_copy_of_a_deploy_job_runs_on_any_code_and_is_no_run():
    Host("old", {"a": mark("a")}).hold().work().stop()

    [copy] = steps.enqueue_again([job_of("a")])
    Host("new").work()

    assert (djbus.why(copy).code, DeployTaskRun.objects.count()) == ("succeeded", 1)


def test_copy_of_a_recurring_job_keeps_its_options_and_is_for_no_tick():
    djbus.schedule("ping", djbus.job(which_tick.using(max_attempts=2)), 60)
    testing.advance(60)
    testing.drain()

    [copy] = steps.enqueue_again([history("ping")[0].job_id])
    assert json.loads(Job.objects.get().overrides) == {"max_attempts": 2}
    testing.drain()

    assert which_tick.get_result(str(copy)).return_value is None
