from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, index


class JobLog(BusModel):
    """What a job logged or printed under one claim. It is deleted with its job."""

    id = models.BigAutoField(primary_key=True)
    job_id = models.BigIntegerField()
    claim = models.IntegerField()
    attempt = models.IntegerField()
    # How often the job had been redriven by then.
    redrives = models.IntegerField()
    claimed_at = models.DateTimeField()
    # How many jobs shared the call, as the items of a chunk do.
    jobs = models.IntegerField()
    # How many lines there were, and how many of those are missing between the first and the last.
    written = models.BigIntegerField()
    left_out = models.BigIntegerField()
    # `[first, last]` as JSON text. A line is `[microseconds since the claim, level, logger, text]`.
    lines = models.TextField()
    # For all items of a chunk but one, the job and the claim whose row has the lines.
    holder = models.BigIntegerField(null=True)
    holder_claim = models.IntegerField(null=True)

    class Meta(BusModel.Meta):
        indexes = [
            index("djbus_joblog_items", "holder", "holder_claim", where=Q(holder__isnull=False))
        ]
        constraints = [
            models.UniqueConstraint(name="djbus_log_once_a_claim", fields=["job_id", "claim"])
        ]

    def __str__(self) -> str:
        return f"the log of attempt {self.attempt} of job {self.job_id}"
