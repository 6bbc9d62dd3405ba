"""djbus's tables. The model names are public; their fields are private and may change."""

from djbus.models.activity import Activity
from djbus.models.failures import FailedEvent
from djbus.models.jobs import DeadJob, FinishedJob, Job
from djbus.models.processes import Process
from djbus.models.queues import Gauge, Queue
from djbus.models.statistics import Release, Rollup, Series, Tally

__all__ = [
    "Activity",
    "DeadJob",
    "FailedEvent",
    "FinishedJob",
    "Gauge",
    "Job",
    "Process",
    "Queue",
    "Release",
    "Rollup",
    "Series",
    "Tally",
]
