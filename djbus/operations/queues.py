"""Deleting a queue."""

from django.db import transaction

from djbus import actions, signals
from djbus.db.caller import Caller
from djbus.exceptions import WrongState
from djbus.models import Activity, Gauge, Job, Queue
from djbus.operations import activity
from djbus.tasks.reporting.job_signals import send_about


def delete(name: str, by: str) -> Activity:
    """Forget an empty queue, and any pause of it. It is back as soon as a job names it."""
    with transaction.atomic(Caller().alias):
        if Job.objects.filter(queue=name).exists():
            raise WrongState(f"The queue {name!r} still has waiting or running jobs.")
        Queue.objects.filter(name=name).delete()
        Gauge.objects.filter(name=name).delete()
        send_about(f"queue {name}", signals.queue_deleted, queue=name, by=by)
        return activity.record(actions.DELETE_QUEUE, by, queue=name)
