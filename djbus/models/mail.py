from uuid import uuid4

from django.db import models

from djbus.models.base import BusModel, index


class QueuedMail(BusModel):
    """A message, kept apart from its job so that no claim, page or history ever reads it.

    The routine `finish_jobs` deletes it when the job ends in any way but death.
    """

    id = models.UUIDField(primary_key=True, default=uuid4)
    # Null if the job runs as it is enqueued, or on another task backend.
    job_id = models.BigIntegerField(null=True)
    # See `contrib/mail/messages.py`. It is emptied once every recipient has the message.
    content = models.BinaryField()
    # The recipients who are still to be tried, and the replies for those refused for good.
    waiting = models.JSONField()
    refused = models.JSONField(default=dict)

    class Meta(BusModel.Meta):
        indexes = [index("djbus_queuedmail_job", "job_id")]

    def __str__(self) -> str:
        return f"the mail of job {self.job_id}"
