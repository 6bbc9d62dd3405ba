"""What holds jobs back: the keys of limits, breakers and pauses."""

from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, NameField, index


class Lock(BusModel):
    """A key that jobs hold or wait on. Whoever decides about those jobs locks this row first."""

    # See `limits/names.py`.
    name = NameField(primary_key=True)
    # When a scheduler should look at its waiters, and whether `admit` has left some unread.
    wake_at = models.DateTimeField(null=True)
    unfinished = models.BooleanField()
    # For a rate key: its recent starts, and the seconds for which they are kept.
    starts = models.JSONField(null=True)
    per = models.FloatField(null=True)
    # For a line: the job that last waited on one of its two keys, ahead of the rest.
    leader = models.BigIntegerField(null=True)

    class Meta(BusModel.Meta):
        indexes = [index("djbus_lock_due", "wake_at", where=Q(wake_at__isnull=False))]

    def __str__(self) -> str:
        return str(self.name)


class Breaker(BusModel):
    """A task or a queue whose latest attempts have failed."""

    id = models.BigAutoField(primary_key=True)
    # "task" or "queue".
    kind = models.TextField()
    name = NameField()
    # Failures in a row, and how often it has opened since it was last closed.
    failures = models.IntegerField()
    trips = models.IntegerField()
    # Both null while it is closed. After `open_until`, one job is tried: the `trial`.
    opened_at = models.DateTimeField(null=True)
    open_until = models.DateTimeField(null=True)
    trial = models.BigIntegerField(null=True)

    class Meta(BusModel.Meta):
        indexes = [index("djbus_breaker_open", "open_until", where=Q(open_until__isnull=False))]
        constraints = [models.UniqueConstraint(name="djbus_breaker_once", fields=["kind", "name"])]

    def __str__(self) -> str:
        return f"breaker of the {self.kind} {self.name}"


class Pausable(BusModel):
    name = NameField(primary_key=True)
    paused_at = models.DateTimeField(null=True)
    paused_until = models.DateTimeField(null=True)
    paused_by = models.TextField(blank=True)
    pause_reason = models.TextField(blank=True)

    class Meta(BusModel.Meta):
        abstract = True
        indexes = [index("djbus_%(class)s_paused", "name", where=Q(paused_at__isnull=False))]

    def __str__(self) -> str:
        return str(self.name)


class Queue(Pausable):
    """What an operator has set for a queue. A queue needs no row to exist."""


class TaskPause(Pausable):
    """The pause of one task, by its path."""


class FairKey(Pausable):
    """What an operator has set for a fair key, by its stored name. A key needs no row to exist."""

    # It counts in place of the weight that the key's jobs have.
    weight = models.FloatField(null=True)
