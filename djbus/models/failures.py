from django.db import models

from djbus.models.base import BusModel, NameField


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
