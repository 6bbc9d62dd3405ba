"""djbus's tables. The model names are public; their fields are private and may change."""

from djbus.models.activity import Activity
from djbus.models.entries import DeployTask, DeployTaskRun, RecurringTask, RecurringTaskRun, Rollout
from djbus.models.events import OutboxEvent, PublishedEvent, Relay, Roster
from djbus.models.jobs import DeadJob, Ending, FailedEvent, FinishedJob, Job
from djbus.models.limits import Breaker, Lock, Queue, TaskPause
from djbus.models.processes import Declaration, Manifest, Process
from djbus.models.statistics import Gauge, Release, Rollup, Series, Tally, Total, VacuumDebt
from djbus.models.streams import StreamMessage, StreamSpan
from djbus.models.workflows import Batch, BatchChange, Dependency, Followup

__all__ = [
    "Activity",
    "Batch",
    "BatchChange",
    "Breaker",
    "DeadJob",
    "Declaration",
    "Dependency",
    "DeployTask",
    "DeployTaskRun",
    "Ending",
    "FailedEvent",
    "FinishedJob",
    "Followup",
    "Gauge",
    "Job",
    "Lock",
    "Manifest",
    "OutboxEvent",
    "Process",
    "PublishedEvent",
    "Queue",
    "RecurringTask",
    "RecurringTaskRun",
    "Relay",
    "Release",
    "Rollout",
    "Rollup",
    "Roster",
    "Series",
    "StreamMessage",
    "StreamSpan",
    "Tally",
    "TaskPause",
    "Total",
    "VacuumDebt",
]
