"""Waiting for jobs that run in other processes."""

from djbus.models import DeadJob, FailedEvent, Job
from tests.support.waiting import wait_for

# Short enough to outlast in a test, and long enough for a busy machine to beat in time.
LEASE = 2


def ended(result):
    __tracebackhide__ = True
    wait_for(lambda: not Job.objects.filter(pk=result.id).exists())
    result.refresh()
    return result


def returned(result):
    """Waits for the job to succeed, and gives its return value."""
    __tracebackhide__ = True
    assert ended(result).status == "SUCCESSFUL", [error.traceback for error in result.errors]
    return result.return_value


def dead(result):
    """Waits for the job to die, and gives its row."""
    __tracebackhide__ = True
    wait_for(lambda: not Job.objects.filter(pk=result.id).exists())
    return DeadJob.objects.get(pk=result.id)


def all_ended():
    __tracebackhide__ = True
    wait_for(lambda: not Job.objects.exists())


def row(result):
    return Job.objects.get(pk=result.id)


def failures(result=None):
    events = FailedEvent.objects.order_by("id")
    return list(events.filter(job_id=result.id) if result else events)
