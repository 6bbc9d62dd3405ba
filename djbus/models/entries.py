"""Deploy and recurring entries, and the record of their runs."""

from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, NameField, index


class Entry(BusModel):
    key = NameField(primary_key=True)
    disabled_at = models.DateTimeField(null=True)
    disabled_by = models.TextField(blank=True)
    # Enqueues that have failed in a row, and the error of the last.
    failures = models.IntegerField()
    error = models.TextField(blank=True)

    class Meta(BusModel.Meta):
        abstract = True

    def __str__(self) -> str:
        return str(self.key)


class Run(BusModel):
    id = models.BigAutoField(primary_key=True)
    key = NameField()
    at = models.DateTimeField()
    # The operator who had it run now.
    by = models.TextField(null=True)  # noqa: DJ001
    job_id = models.BigIntegerField(null=True)
    # These are copied from the job's last `Ending`, so they outlive the job.
    outcome = models.TextField(null=True)  # noqa: DJ001
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta(BusModel.Meta):
        abstract = True

    def __str__(self) -> str:
        return f"run {self.id} of {self.key}"


class DeployTask(Entry):
    """The state of a deploy entry. Its definition is a `Declaration`."""

    retry_at = models.DateTimeField(null=True)


class DeployTaskRun(Run):
    # What it ran for: "version 2", or with `every_deploy`, "rollover 7".
    occasion = NameField()
    revision = models.TextField(blank=True)

    class Meta(Run.Meta):
        indexes = [
            index("djbus_deploy_run_of", "key", "occasion", "id"),
            index("djbus_deploy_run_job", "job_id"),
        ]
        constraints = [
            models.UniqueConstraint(
                name="djbus_deploy_run_once",
                fields=["key", "occasion"],
                condition=Q(by__isnull=True),
            )
        ]


class Rollout(BusModel):
    """The deploy gate, in a single row."""

    id = models.SmallIntegerField(primary_key=True)
    checked_at = models.DateTimeField()
    # The revision that every live process has reported since `uniform_since`, if there is one.
    uniform = models.TextField(null=True)  # noqa: DJ001
    uniform_since = models.DateTimeField()
    # The revision that the gate last opened for, and how often that has changed.
    settled = models.TextField(null=True)  # noqa: DJ001
    rollovers = models.IntegerField()

    def __str__(self) -> str:
        return f"rollover {self.rollovers}"


class RecurringTask(Entry):
    # The digest of its `Declaration`, or null if `djbus.schedule` made it.
    digest = NameField(null=True)
    definition = models.JSONField()
    # Every tick up to here is dealt with.
    cursor = models.DateTimeField()
    # When a scheduler should next look at it; null while it is disabled or has no more ticks.
    due_at = models.DateTimeField(null=True)
    # How far `testing.advance` has put this entry's clock ahead of the database's.
    ahead = models.DurationField()

    class Meta(Entry.Meta):
        indexes = [
            index("djbus_recurring_due", "due_at"),
            index("djbus_recurring_declared", "key", where=Q(digest__isnull=False)),
        ]


class RecurringTaskRun(Run):
    """A tick that made a job, or a series of ticks that were skipped."""

    tick = models.DateTimeField(null=True)
    # For skipped ticks: "missed" or "overlap", the first of them, and the job that was in the way.
    skipped = models.TextField(null=True)  # noqa: DJ001
    first_tick = models.DateTimeField(null=True)
    behind = models.BigIntegerField(null=True)

    class Meta(Run.Meta):
        indexes = [
            index("djbus_recurring_run_of", "key", "id"),
            index("djbus_recurring_run_job", "job_id"),
            index("djbus_recurring_skips", "skipped", "at", where=Q(skipped__isnull=False)),
        ]
        constraints = [
            models.UniqueConstraint(name="djbus_recurring_tick_once", fields=["key", "tick"])
        ]
