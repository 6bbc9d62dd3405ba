"""Dependants and members beside other transactions and real workers."""

import pytest
from django.db import transaction

import djbus
from djbus.models import DeadJob, FinishedJob, Followup, Job
from tests.project.tasks import hold, write_note_atomically
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import query
from tests.support.jobs import all_ended, ended, returned
from tests.support.threads import in_another_thread
from tests.support.waiting import wait_for
from tests.workflows.tasks import (
    apologise,
    branch,
    called_back,
    collect,
    give,
    kill_own_process,
    report,
    step,
)

# So long that only a hint or a worker's own follow-up can have moved a job on.
NO_POLLING = {"POLL": 300}


def test_dependency_that_ends_while_the_enqueuing_transaction_is_open(runbus, ledger):
    runbus(DJBUS=NO_POLLING).registered()
    for name, end in (("succeeds", ledger.release), ("is cancelled", None)):
        first = hold.using(delay=0 if end else 600).enqueue(name)
        with transaction.atomic():
            second = collect.using(after=[first]).enqueue()
            if end:
                end(name)
            else:
                in_another_thread(djbus.cancel, first)
            ended(first)
        ended(second)
        assert FinishedJob.objects.get(pk=second.id).outcome == (
            "succeeded" if end else "cancelled"
        )


def test_dependants_enqueued_at_any_moment_of_their_dependency_all_run(runbus):
    runbus("--processes=2", DJBUS=NO_POLLING).registered(workers=2)
    pairs = [(n, collect.using(after=[give.enqueue(n)]).enqueue()) for n in range(300)]
    all_ended()
    assert [returned(second) for _, second in pairs] == [[n] for n, _ in pairs]


def test_unkept_result_lasts_for_a_dependant_that_is_not_yet_committed(runbus, ledger):
    runbus().registered()
    first = hold.using(keep=0).enqueue("first")
    wait_for(ledger.starts)
    with transaction.atomic():
        second = collect.using(after=[first]).enqueue()
        ledger.release("first")
        [end] = wait_for(lambda: ledger.ends("first"))
    assert returned(second) == [end.pid]


def test_dependant_enqueued_under_repeatable_read_is_not_left_blocked(runbus, ledger):
    runbus().registered()
    first = hold.enqueue("first")
    with transaction.atomic():
        query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert Job.objects.exists()
        ledger.release("first")
        in_another_thread(ended, first)
        second = collect.using(after=[first]).enqueue()
    assert returned(second) == [first.return_value]


def test_atomic_jobs_and_added_members_move_a_batch_on(runbus, ledger):
    runbus("--processes=2", DJBUS=NO_POLLING).registered(workers=2)
    with djbus.batch(on_success=djbus.job(report, "done")):
        first = write_note_atomically.enqueue("first")
        write_note_atomically.using(after=[first]).enqueue("second")
        branch.enqueue("", 6)
    assert wait_for(lambda: called_back(ledger)) == [("done", (129, 0, 129, 0))]


def test_open_transaction_that_extends_a_batch_holds_up_no_other_member(runbus, ledger):
    runbus().registered()
    with djbus.batch(on_finish=djbus.job(report, "done")) as batch:
        first = hold.enqueue("first")
        hold.enqueue("last")
    with batch.extend():
        added = give.enqueue(1)
        ledger.release("first")
        in_another_thread(ended, first)
    ended(added)
    ledger.release("last")
    assert wait_for(lambda: called_back(ledger)) == [("done", (3, 0, 3, 0))]


def test_cancelling_a_batch_stops_its_running_members(runbus, ledger):
    runbus(DJBUS={"GRACE": 0.1}).registered()
    with djbus.batch(on_failure=djbus.job(report, "failed")) as batch:
        collect.using(after=[running := hold.enqueue("running")]).enqueue()
    wait_for(ledger.starts)
    batch.cancel()
    assert wait_for(lambda: called_back(ledger)) == [("failed", (2, 0, 0, 2))]
    assert "Attempt 1 had run for" in str(djbus.why(running))


def test_handlers_behind_an_uncommitted_duplicate_hold_up_no_other_workflow(runbus, ledger):
    runbus().registered()
    alert = apologise.using(unique=djbus.Unique("alert"))
    doomed = [djbus.job(step.using(on_failure=alert), f"doomed {n}", 1) for n in range(400)]

    def others():
        djbus.enqueue_many(doomed)
        wait_for(lambda: DeadJob.objects.count() == len(doomed))
        link = give.enqueue(0)
        for _ in range(5):
            link = collect.using(after=[link]).enqueue()
        return returned(link)

    with transaction.atomic():
        alert.enqueue("duplicate")
        assert in_another_thread(others) == [[[[[0]]]]]
        transaction.set_rollback(True)
    wait_for(lambda: ledger.entries("apology") and not Followup.objects.exists())


def test_on_failure_fires_for_a_job_that_kills_its_process(runbus, ledger):
    job = kill_own_process.enqueue("killer")
    runbus()
    [apology] = wait_for(lambda: ledger.entries("apology"))
    assert (apology.job_id, apology.outcome, apology.code) == (job.id, "dead", "crashed")


@pytest.mark.parametrize("flags", [[], [WORKERS_ONLY]])
def test_burst_runs_a_whole_workflow(site, ledger, flags):
    with djbus.batch(on_success=djbus.job(report, "done")):
        collect.using(after=[collect.using(after=[give.enqueue(1)]).enqueue()]).enqueue()
    site().manage("runbus", "--burst", *flags)
    assert called_back(ledger) == [("done", (3, 0, 3, 0))]
