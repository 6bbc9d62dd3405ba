"""djbus's tables. The model names are public; their fields are private and may change."""

from djbus.models.failures import FailedEvent
from djbus.models.jobs import DeadJob, FinishedJob, Job
from djbus.models.processes import Process

__all__ = ["DeadJob", "FailedEvent", "FinishedJob", "Job", "Process"]
