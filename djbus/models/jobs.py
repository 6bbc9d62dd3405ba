from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, LastingIdField, NameField, index


class JobRecord(BusModel):
    """What a job carries, under one id, from `Job` to `FinishedJob` or `DeadJob`."""

    enqueued_at = models.DateTimeField()
    # When it is due; for a job that is ready or past that, when it last became ready.
    run_at = models.DateTimeField()
    # The start of its first recorded attempt.
    started_at = models.DateTimeField(null=True)
    # Rises with every claim and survives a redrive. Every write by a worker must name it.
    claim = models.IntegerField()
    # Attempts that have ended since it was enqueued or last redriven.
    attempts = models.IntegerField()
    max_attempts = models.IntegerField()
    redrives = models.IntegerField()
    priority = models.SmallIntegerField()
    task = NameField()
    queue = NameField()
    # `[args, kwargs]` as JSON text: jsonb would reorder keys and rewrite numbers.
    payload = models.TextField()
    # What `using()` changed from the task's declaration, as JSON text.
    overrides = models.TextField(null=True)  # noqa: DJ001
    # What is known about the job apart from its options: see `store/facts.py`.
    facts = models.JSONField(null=True)
    labels = models.JSONField(null=True)
    keep = models.DurationField(null=True)
    process = NameField(null=True)
    # Its keys and sizes: see `tasks/enqueueing/limit_keys.py`.
    limits = models.JSONField(null=True)
    # For a delivery, its `PublishedEvent`, which supplies the payload if that is empty.
    event = models.BigIntegerField(null=True)
    batch = models.BigIntegerField(null=True)
    # How many `Dependency` rows it has, if any. A successor has 0: see `enqueue_unique.sql`.
    dependencies = models.IntegerField(null=True)
    # Its handler, as `JobRow.as_json` without the payload. It is marked "fired" once the job dies.
    on_failure = models.JSONField(null=True)

    class Meta(BusModel.Meta):
        abstract = True

    def __str__(self) -> str:
        return f"job {self.pk} ({self.task})"


class Job(JobRecord):
    """A job that waits or runs."""

    class State(models.TextChoices):
        READY = "ready"
        SCHEDULED = "scheduled"
        RETRYING = "retrying"
        BLOCKED = "blocked"
        RUNNING = "running"

    id = LastingIdField(primary_key=True)
    state = models.TextField(choices=State)
    # A ready job's place in its queue (see `store/positions.py`), or a blocked one's on its key.
    position = models.BigIntegerField(null=True)
    claimed_at = models.DateTimeField(null=True)
    # Crashes that it was caught in since an attempt last ended.
    crashes = models.SmallIntegerField()
    # Why a scheduled job waits, unless it was enqueued with a delay: "snoozed", "unknown_task",
    # "outage", "sleeping" or "waiting_for_event".
    cause = models.TextField(null=True)  # noqa: DJ001
    unknown_since = models.DateTimeField(null=True)
    # When it expires unstarted. This is cleared once an attempt has started.
    expires_at = models.DateTimeField(null=True)
    # The keys that it holds: unique and ordered ones until freed, and a slot while it runs.
    unique_key = NameField(null=True)
    order_key = NameField(null=True)
    slot_key = NameField(null=True)
    slot = models.IntegerField(null=True)
    # The key that it is blocked on, or that was kept for it as it was woken; or the job that it
    # waits for, as `workflows/routines/release_dependants.sql` describes.
    waits_on = NameField(null=True)
    # Set once a running job is asked to stop: the operator's name, or empty.
    cancelled_by = models.TextField(null=True)  # noqa: DJ001
    # The feature that wants an `Ending` when the job ends.
    watcher = models.TextField(null=True)  # noqa: DJ001

    class Meta(JobRecord.Meta):
        indexes = [
            index("djbus_job_ready", "queue", "position", where=Q(state="ready")),
            index("djbus_job_due", "run_at", where=Q(state__in=["scheduled", "retrying"])),
            index("djbus_job_retrying", "run_at", where=Q(state="retrying")),
            index(
                "djbus_job_expiring",
                "expires_at",
                where=Q(expires_at__isnull=False, process__isnull=True),
            ),
            index(
                "djbus_job_blocked",
                "waits_on",
                "position",
                where=Q(state="blocked") | Q(waits_on__isnull=False),
            ),
            index("djbus_job_deliveries", "state", "id", where=Q(event__isnull=False)),
            index("djbus_job_members", "batch", "id", where=Q(batch__isnull=False)),
            index("djbus_job_cancelling", "process", where=Q(cancelled_by__isnull=False)),
            # Running jobs are left out, or a plan could scan all waiters to find the one.
            index(
                "djbus_job_ordered",
                "order_key",
                "id",
                where=Q(order_key__isnull=False, process__isnull=True),
            ),
            index("djbus_job_running", "process", "claimed_at", where=Q(state="running")),
        ]
        constraints = [
            models.UniqueConstraint(
                name="djbus_job_unique",
                fields=["unique_key"],
                condition=Q(unique_key__isnull=False),
            ),
            models.UniqueConstraint(
                name="djbus_job_one_in_a_slot",
                fields=["slot_key", "slot"],
                condition=Q(slot_key__isnull=False),
            ),
            models.UniqueConstraint(
                name="djbus_job_one_has_the_turn",
                fields=["order_key"],
                condition=Q(order_key__isnull=False, process__isnull=False),
            ),
            models.CheckConstraint(
                name="djbus_job_process_while_running",
                condition=Q(state="running", process__isnull=False)
                | (~Q(state="running") & Q(process__isnull=True)),
            ),
            models.CheckConstraint(
                name="djbus_job_position_while_ready",
                condition=~Q(state="ready") | Q(position__isnull=False),
            ),
        ]


class EndedJob(JobRecord):
    id = models.BigIntegerField(primary_key=True)
    last_started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField()

    class Meta(JobRecord.Meta):
        abstract = True


class FinishedJob(EndedJob):
    """A job that needs nothing more. Rows are inserted, and deleted by retention."""

    class Outcome(models.TextChoices):
        SUCCEEDED = "succeeded"
        CANCELLED = "cancelled"
        DISCARDED = "discarded"
        EXPIRED = "expired"

    outcome = models.TextField(choices=Outcome)
    # JSON text; null when the task returned None.
    result = models.TextField(null=True)  # noqa: DJ001
    # The operator who cancelled or discarded it.
    ended_by = models.TextField(null=True)  # noqa: DJ001
    # "key_full" or "discard_on" if it was discarded so; "dependency", "batch" or "parent" if
    # it was cancelled with one.
    cause = models.TextField(null=True)  # noqa: DJ001
    # Set only for a job with its own `keep`, or one that is kept on for a dependant. So a change
    # of KEEP_FINISHED reaches all others.
    keep_until = models.DateTimeField(null=True)

    class Meta(EndedJob.Meta):
        indexes = [
            index("djbus_finished_at", "finished_at", where=Q(keep_until__isnull=True)),
            index("djbus_finished_at_if_kept", "finished_at", where=Q(keep_until__isnull=False)),
            index(
                "djbus_finished_otherwise", "outcome", "finished_at", where=~Q(outcome="succeeded")
            ),
            index("djbus_finished_members", "batch", "id", where=Q(batch__isnull=False)),
            index("djbus_finished_keep_until", "keep_until", where=Q(keep_until__isnull=False)),
        ]


class DeadJob(EndedJob):
    """A job in the dead-letter queue, kept until an operator redrives or discards it."""

    class Cause(models.TextChoices):
        EXHAUSTED = "exhausted"
        NOT_RETRYABLE = "not_retryable"
        ABORTED = "aborted"
        CRASHED = "crashed"
        INTERRUPTED = "interrupted"
        UNKNOWN_TASK = "unknown_task"
        UNFIT_EVENT = "unfit_event"
        UNSTORABLE_RESULT = "unstorable_result"
        STEP_ERROR = "step_error"
        ROW_DELETED = "row_deleted"

    cause = models.TextField(choices=Cause)
    error_class = NameField()
    message = models.TextField()
    # See `message_fingerprint.sql`. Release 0.1.0 leaves it null.
    fingerprint = models.BigIntegerField(null=True)
    watcher = models.TextField(null=True)  # noqa: DJ001
    # The ordered key that it holds up.
    order_key = NameField(null=True)

    class Meta(EndedJob.Meta):
        indexes = [
            index("djbus_dead_at", "finished_at", "id"),
            index("djbus_dead_deliveries", "id", where=Q(event__isnull=False)),
            index("djbus_dead_members", "batch", "id", where=Q(batch__isnull=False)),
            index("djbus_dead_ordered", "order_key", "id", where=Q(order_key__isnull=False)),
        ]


class IdMark(BusModel):
    """How far a table's sequence had come when a scheduler last looked: see `keep_sequences`."""

    name = NameField(primary_key=True)
    issued = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.name} up to {self.issued}"


class Ending(BusModel):
    """A record that a job with a `watcher` has ended. That watcher reads and deletes it."""

    id = models.BigAutoField(primary_key=True)
    watcher = models.TextField()
    job_id = models.BigIntegerField()
    # A `FinishedJob.Outcome`, or "dead".
    outcome = models.TextField()
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField()

    class Meta(BusModel.Meta):
        indexes = [index("djbus_ending_unread", "watcher", "id")]

    def __str__(self) -> str:
        return f"job {self.job_id} {self.outcome}"


class FailedEvent(BusModel):
    """One failed or lost attempt. It is deleted with its job."""

    id = models.BigAutoField(primary_key=True)
    job_id = models.BigIntegerField()
    claim = models.IntegerField()
    attempt = models.IntegerField()
    # False when a crash cut the attempt off and the job got it back.
    spent = models.BooleanField()
    # How often the job had been redriven by then.
    redrives = models.IntegerField()
    started_at = models.DateTimeField()
    failed_at = models.DateTimeField()
    task = NameField()
    queue = NameField()
    error_class = NameField()
    message = models.TextField()
    traceback = models.TextField()
    process = NameField()
    revision = models.TextField(blank=True)

    class Meta(BusModel.Meta):
        constraints = [
            models.UniqueConstraint(name="djbus_failure_once_a_claim", fields=["job_id", "claim"])
        ]

    def __str__(self) -> str:
        return f"attempt {self.attempt} of job {self.job_id}: {self.error_class}"
