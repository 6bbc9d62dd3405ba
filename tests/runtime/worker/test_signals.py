from tests.project.tasks import fail, mark, relay
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import failures, returned

RECEIVERS = """
import sys
import django
from django.dispatch import receiver
from djbus.models import Job
from tests.project.ledger import Ledger

if django.VERSION >= (6, 0):
    from django.tasks import signals
else:
    from django_tasks import signals

@receiver([signals.task_enqueued, signals.task_started, signals.task_finished])
def record(sender, signal, task_result, **kwargs):
    [kind] = [name for name, value in vars(signals).items() if value is signal]
    Ledger().record(
        kind,
        task_result.id,
        sender=sender.__name__,
        status=task_result.status,
        attempts=task_result.attempts,
        errors=len(task_result.errors),
        value=task_result.return_value if task_result.status == "SUCCESSFUL" else None,
        live=Job.objects.filter(pk=task_result.id).exists(),
        handling=repr(sys.exception()),
    )
    if task_result.args == ["upsets receivers"]:
        raise RuntimeError("receiver failed")
"""


def run_with_receivers(runbus):
    host = runbus(
        WORKERS_ONLY,
        "--burst",
        code={"listening/tasks.py": RECEIVERS},
        INSTALLED_APPS=["djbus", "tests.project", "listening"],
    )
    assert host.wait() == 0
    return host


def story(ledger, job):
    return [(entry.kind, entry.status, entry.attempts) for entry in ledger.entries(name=job.id)]


def test_each_attempt_sends_started_and_only_the_final_outcome_sends_finished(runbus, ledger):
    fine = mark.enqueue("fine")
    flaky = fail.using(backoff=0).enqueue("flaky", 1)
    doomed = fail.using(max_attempts=2, backoff=0).enqueue("doomed")

    run_with_receivers(runbus)

    first, second = ("task_started", "RUNNING", 1), ("task_started", "RUNNING", 2)
    assert story(ledger, fine) == [first, ("task_finished", "SUCCESSFUL", 1)]
    assert story(ledger, flaky) == [first, second, ("task_finished", "SUCCESSFUL", 2)]
    assert story(ledger, doomed) == [first, second, ("task_finished", "FAILED", 2)]
    finished = {entry.name: entry for entry in ledger.entries("task_finished")}
    assert not any(entry.live for entry in finished.values()), "sent before the outcome was stored"
    assert {entry.sender for entry in finished.values()} == {"Backend"}
    assert (finished[flaky.id].value, finished[flaky.id].errors) == ("flaky", 1)
    assert finished[doomed.id].errors == 2
    assert finished[doomed.id].handling == "ConnectionError('doomed failed')"


def test_job_that_a_task_enqueues_sends_enqueued(runbus, ledger):
    parent = relay.enqueue(["default"])

    run_with_receivers(runbus)

    [child] = ledger.entries("task_enqueued")
    assert child.name != parent.id
    assert (child.status, child.sender) == ("READY", "Backend")


def test_failing_receiver_is_logged_and_changes_no_outcome(runbus, ledger):
    job = mark.enqueue("upsets receivers")

    host = run_with_receivers(runbus)

    assert returned(job) == "upsets receivers"
    assert failures() == []
    assert "receiver failed" in host.log
