"""Messages on their way to browsers."""

from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, NameField, index


class StreamMessage(BusModel):
    id = models.BigAutoField(primary_key=True)
    stream = NameField()
    event = models.TextField()
    data = models.TextField(blank=True)
    is_json = models.BooleanField()
    # JSON that says who gets it, if not everyone does: see `streams/audience.py`.
    envelope = models.TextField(null=True)  # noqa: DJ001
    # A newer message with this key replaces it, until it is placed.
    key = models.TextField(null=True)  # noqa: DJ001
    due_at = models.DateTimeField()
    # Given after the commit, so that no message can appear behind one that a browser has seen.
    position = models.BigIntegerField(null=True)
    placed_at = models.DateTimeField(null=True)

    class Meta(BusModel.Meta):
        indexes = [
            index("djbus_message_stream", "stream", "position"),
            index("djbus_message_due", "due_at", where=Q(position=None)),
            index("djbus_message_placed", "position", where=Q(position__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{self.event} on {self.stream}"


class StreamSpan(BusModel):
    """One row: the messages that are kept have the positions above `floor`, up to `head`."""

    id = models.SmallIntegerField(primary_key=True)
    floor = models.BigIntegerField()
    head = models.BigIntegerField()

    def __str__(self) -> str:
        return f"messages {self.floor} to {self.head}"
