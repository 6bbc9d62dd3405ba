from uuid import uuid4

from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, NameField


class Incident(BusModel):
    """One problem, from the look that first found it until it is over."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    # A digest of its code and of what it is about.
    key = NameField()
    code = models.TextField()
    facts = models.JSONField()
    sentence = models.TextField()
    url = models.TextField()
    began_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    # It is null until the problem has lasted long enough to tell of.
    opened_at = models.DateTimeField(null=True)
    absent_since = models.DateTimeField(null=True)
    resolved_at = models.DateTimeField(null=True)
    # Whether the problem came back soon after it was called over.
    is_relapse = models.BooleanField(default=False)

    class Meta(BusModel.Meta):
        constraints = [
            models.UniqueConstraint(
                name="djbus_incident_once", fields=["key"], condition=Q(resolved_at=None)
            )
        ]

    def __str__(self) -> str:
        return self.sentence


class Notice(BusModel):
    """What one destination has been told of one incident."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    incident = models.ForeignKey(
        Incident, models.CASCADE, related_name="notices", db_index=False, db_constraint=False
    )
    # A `Destination.key`.
    destination = NameField()
    told_at = models.DateTimeField(null=True)
    told_resolved = models.BooleanField(default=False)
    # Nothing is sent before this, because a scheduler is sending or the last try failed.
    held_until = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)
    # The last failure's class or HTTP status. Its message might repeat a secret.
    error = models.TextField(default="")

    class Meta(BusModel.Meta):
        constraints = [
            models.UniqueConstraint(name="djbus_notice_once", fields=["incident", "destination"])
        ]

    def __str__(self) -> str:
        return f"notice of {self.incident_id} to {self.destination}"


class AlertWatch(BusModel):
    """Whose turn it is to look for problems. Schedulers with the same destinations share a row."""

    key = NameField(primary_key=True)
    due_at = models.DateTimeField()
    looked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"watch {self.key}"
