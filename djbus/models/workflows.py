"""Jobs that wait for jobs, and batches."""

from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, index


class Dependency(BusModel):
    """One entry of a job's `after`. It is kept for as long as that job is."""

    pk = models.CompositePrimaryKey("job_id", "rank")
    job_id = models.BigIntegerField()
    # Counted from 0, in the order given.
    rank = models.IntegerField()
    needs = models.BigIntegerField()

    class Meta(BusModel.Meta):
        verbose_name_plural = "dependencies"
        indexes = [index("djbus_dependency_needs", "needs", "job_id")]

    def __str__(self) -> str:
        return f"job {self.job_id} after {self.needs}"


class Followup(BusModel):
    """Work that an ended job has left: to check its dependants, or to enqueue its `on_failure`."""

    id = models.BigAutoField(primary_key=True)
    job_id = models.BigIntegerField()
    # Set if it will never succeed: its dependants above this id are yet to be cancelled.
    cancel_above = models.BigIntegerField(null=True)
    # The `on_failure` to enqueue, as `JobRow.as_json`.
    draft = models.JSONField(null=True)
    # When to try again, if another transaction held the unique key of that handler.
    retry_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"after job {self.job_id}"


class Members(BusModel):
    """A batch's jobs, those of its inner batches included. The rest of `total` are pending."""

    total = models.BigIntegerField()
    succeeded = models.BigIntegerField()
    dead = models.BigIntegerField()
    # Cancelled, discarded or expired.
    dropped = models.BigIntegerField()
    # The operator who cancelled the batch, or empty.
    cancelled_by = models.TextField(null=True)  # noqa: DJ001

    class Meta(BusModel.Meta):
        abstract = True


class Batch(Members):
    """Its counts are exact once its `BatchChange` rows are added. `update_batches` adds them."""

    # This comes from the sequence of job ids, so a job's id given by mistake finds no batch.
    id = models.BigIntegerField(primary_key=True)
    name = models.TextField(blank=True)
    created_at = models.DateTimeField()
    parent = models.BigIntegerField(null=True)
    # Its own id and those of the batches around it.
    lineage = models.JSONField()
    # False within the block that makes it, where only that transaction can see it.
    is_sealed = models.BooleanField()
    # Cleared when it reopens.
    finished_at = models.DateTimeField(null=True)
    cancelled_at = models.DateTimeField(null=True)
    # By kind, such as "on_success": each callback's `JobRow`, and its job's id once it fired.
    callbacks = models.JSONField()
    fired = models.JSONField()
    # Up to two readings of [epoch, members ended], the older first, for its rate.
    marks = models.JSONField()

    class Meta(Members.Meta):
        verbose_name_plural = "batches"
        indexes = [
            index("djbus_batch_inner", "parent", "id", where=Q(parent__isnull=False)),
            index("djbus_batch_open", "id", where=Q(finished_at=None)),
            index(
                "djbus_batch_done", "finished_at", where=Q(finished_at__isnull=False, parent=None)
            ),
        ]

    def __str__(self) -> str:
        return f"batch {self.pk} ({self.name})"


class BatchChange(Members):
    """A change to a batch's counts, in a row of its own so that no two writers share one."""

    id = models.BigAutoField(primary_key=True)
    batch = models.BigIntegerField()

    class Meta(Members.Meta):
        indexes = [index("djbus_batchchange_unread", "batch", "id")]

    def __str__(self) -> str:
        return f"a change to batch {self.batch}"
