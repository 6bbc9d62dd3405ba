"""Figures that outlive the jobs. `span` is the seconds that a row covers: a minute or an hour."""

from django.db import models

from djbus.models.base import BusModel, NameField, index


class Tally(BusModel):
    """A count of similar outcomes that were stored together. `roll_up` adds it to the rest."""

    id = models.BigAutoField(primary_key=True)
    at = models.DateTimeField()
    queue = NameField()
    task = NameField()
    # How the jobs ended, or "failed" for attempts after which they went on.
    outcome = models.TextField()
    jobs = models.IntegerField()
    run_bucket = models.SmallIntegerField(null=True)
    wait_bucket = models.SmallIntegerField(null=True)
    run_seconds = models.FloatField(null=True)
    longest_run = models.FloatField(null=True)
    # The revision of the worker, and whether an earlier attempt of these jobs had failed.
    revision = models.TextField(null=True)  # noqa: DJ001
    is_retry = models.BooleanField(null=True)

    def __str__(self) -> str:
        return f"{self.jobs} {self.outcome}"


class Rollup(BusModel):
    id = models.BigAutoField(primary_key=True)
    span = models.IntegerField()
    start = models.DateTimeField()
    queue = NameField()
    task = NameField()
    succeeded = models.BigIntegerField()
    failed = models.BigIntegerField()
    dead = models.BigIntegerField()
    dropped = models.BigIntegerField()
    timed_runs = models.BigIntegerField()
    run_seconds = models.FloatField()
    longest_run = models.FloatField()

    class Meta(BusModel.Meta):
        constraints = [
            models.UniqueConstraint(
                name="djbus_rollup_once", fields=["span", "start", "queue", "task"]
            )
        ]

    def __str__(self) -> str:
        return f"{self.task} from {self.start}"


class Series(BusModel):
    """Histograms of "run" and "wait" times, and in bucket 0 the greatest "depth", of all jobs.

    An hour's "peak" is the most attempts that ended in one of its minutes.
    """

    id = models.BigAutoField(primary_key=True)
    span = models.IntegerField()
    start = models.DateTimeField()
    kind = models.TextField()
    bucket = models.SmallIntegerField()
    value = models.BigIntegerField()

    class Meta(BusModel.Meta):
        verbose_name_plural = "series"
        constraints = [
            models.UniqueConstraint(
                name="djbus_series_once", fields=["span", "start", "kind", "bucket"]
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} from {self.start}"


class Total(BusModel):
    """What has been tallied since the first job. Never pruned: `pending_totals` bounds its rows."""

    id = models.BigAutoField(primary_key=True)
    # Empty for the queues that have no totals of their own.
    queue = NameField()
    # An outcome, "run" or "wait".
    kind = models.TextField()
    # For a run or a wait: it took from 2 ** doubling microseconds to twice that.
    doubling = models.SmallIntegerField()
    jobs = models.BigIntegerField()
    microseconds = models.DecimalField(max_digits=40, decimal_places=0)

    class Meta(BusModel.Meta):
        constraints = [
            models.UniqueConstraint(name="djbus_total_once", fields=["queue", "kind", "doubling"])
        ]

    def __str__(self) -> str:
        return f"{self.jobs} {self.kind}"


class TaskRevision(BusModel):
    """All the attempts of one task that workers of one revision have made."""

    pk = models.CompositePrimaryKey("revision", "task")
    task = NameField()
    revision = NameField()
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    succeeded = models.BigIntegerField()
    failed = models.BigIntegerField()
    # Unlike retries, first attempts are independent evidence: one bad job adds only one failure.
    first_attempts = models.BigIntegerField()
    first_failures = models.BigIntegerField()
    # The run times of the attempts that succeeded: their sum, and their number by bucket.
    run_seconds = models.FloatField()
    runs = models.JSONField()
    # The last 200 attempts, the newest first: the bucket of each run time, or -1 for a failure.
    # Failed retries are left out.
    latest = models.JSONField()

    class Meta(BusModel.Meta):
        indexes = [index("djbus_revisions_of_task", "task", "first_at")]

    def __str__(self) -> str:
        return f"{self.task} on {self.revision}"


class Release(BusModel):
    """A `runbus` started on another revision than the one before it, or that one was withdrawn."""

    id = models.BigAutoField(primary_key=True)
    at = models.DateTimeField()
    revision = models.TextField()
    # If the fleet went back to `revision` as the last `runbus` of a newer one left, that one.
    withdrawn = models.TextField(null=True)  # noqa: DJ001

    def __str__(self) -> str:
        return self.revision


class Gauge(BusModel):
    """The scheduler's latest reading of a queue. The row with no name is for all queues."""

    name = NameField(primary_key=True)
    read_at = models.DateTimeField()
    ready = models.BigIntegerField()
    # Attempts that have ended since the reading.
    ended = models.BigIntegerField()
    # Smoothed, for each second: attempts that end, and the change in `ready`.
    rate = models.FloatField()
    trend = models.FloatField()

    def __str__(self) -> str:
        return f"gauge of {self.name or 'all queues'}"


class VacuumDebt(BusModel):
    """A table of djbus's with enough dead rows for autovacuum, which has yet to come.

    PostgreSQL does not record since when. Without that, a burst of work looks like a vacuum
    that never comes.
    """

    name = NameField(primary_key=True)
    since = models.DateTimeField()

    def __str__(self) -> str:
        return f"vacuum of {self.name}"
