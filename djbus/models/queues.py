from django.db import models

from djbus.models.base import BusModel, NameField


class Pausable(BusModel):
    name = NameField(primary_key=True)
    paused_at = models.DateTimeField(null=True)
    paused_until = models.DateTimeField(null=True)
    paused_by = models.TextField(blank=True)
    pause_reason = models.TextField(blank=True)

    class Meta(BusModel.Meta):
        abstract = True
        indexes = [
            models.Index(
                name="djbus_%(class)s_paused",
                fields=["name"],
                condition=models.Q(paused_at__isnull=False),
            )
        ]

    def __str__(self) -> str:
        return str(self.name)


class Queue(Pausable):
    """What an operator has set for a queue. A queue needs no row to exist."""


class TaskPause(Pausable):
    """The pause of one task, by its path."""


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
