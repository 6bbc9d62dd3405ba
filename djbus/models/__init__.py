"""djbus's tables. The names in `__all__` are public; the others, and all fields, may change."""

from djbus.models.activity import Activity
from djbus.models.alerts import AlertWatch, Incident, Notice
from djbus.models.entries import DeployTask, DeployTaskRun, RecurringTask, RecurringTaskRun, Rollout
from djbus.models.events import OutboxEvent, PublishedEvent, Relay, Roster
from djbus.models.jobs import DeadJob, Ending, FailedEvent, FinishedJob, IdMark, Job
from djbus.models.limits import Breaker, FairKey, Lock, Queue, TaskPause
from djbus.models.logs import JobLog
from djbus.models.mail import QueuedMail
from djbus.models.processes import Declaration, Manifest, Process
from djbus.models.statistics import (
    Gauge,
    Release,
    Rollup,
    Series,
    Tally,
    TaskRevision,
    Total,
    VacuumDebt,
)
from djbus.models.steps import EventWait, Step, Wakeup
from djbus.models.streams import StreamMessage, StreamSpan
from djbus.models.values import StoredValue
from djbus.models.workflows import Batch, BatchChange, Dependency, Followup

__all__ = [
    "DeadJob",
    "DeployTask",
    "DeployTaskRun",
    "FailedEvent",
    "FinishedJob",
    "Job",
    "Lock",
    "Process",
    "PublishedEvent",
    "Queue",
    "RecurringTask",
]
