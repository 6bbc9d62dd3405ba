from django.db import models

from djbus.models.base import BusModel, LastingIdField, NameField, index


class PublishedEvent(BusModel):
    """An event, stored once. Its deliveries are jobs that name it."""

    id = LastingIdField(primary_key=True)
    event_id = NameField()
    topic = NameField()
    # JSON text.
    payload = models.TextField()
    headers = models.TextField()
    published_at = models.DateTimeField()
    # When its delay ends, if it has one.
    due_at = models.DateTimeField(null=True)
    replayed_from = models.TextField(null=True)  # noqa: DJ001
    # The labels that the publisher's middleware gave, for a replay.
    labels = models.JSONField(null=True)
    # [subscriber, job id] for each delivery.
    deliveries = models.JSONField()
    # Retention counts from here. Null while the outbox that it came from may still have it.
    kept_from = models.DateTimeField(null=True)
    outbox = models.TextField(null=True)  # noqa: DJ001

    class Meta(BusModel.Meta):
        indexes = [
            index("djbus_event_kept_from", "kept_from"),
            index("djbus_event_topic", "topic", "id"),
            index("djbus_event_to_receive", "topic", "published_at", "id"),
        ]
        constraints = [models.UniqueConstraint(name="djbus_event_once", fields=["event_id"])]

    def __str__(self) -> str:
        return f"event {self.event_id} ({self.topic})"


class Roster(BusModel):
    """The digest of the subscribers in force, in a single row."""

    id = models.SmallIntegerField(primary_key=True)
    digest = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"roster {self.digest}"


class OutboxEvent(BusModel):
    """An event that waits to be relayed. This is djbus's only table in other databases."""

    id = models.BigAutoField(primary_key=True)
    event_id = models.TextField()
    topic = models.TextField()
    published_at = models.DateTimeField()
    delay = models.FloatField(null=True)
    # These four are JSON text. `subscribers` has those that the publisher's own code declares.
    payload = models.TextField()
    headers = models.TextField()
    labels = models.TextField()
    subscribers = models.TextField()
    # The publisher's trace context.
    trace = models.TextField(null=True)  # noqa: DJ001

    def __str__(self) -> str:
        return f"event {self.event_id} ({self.topic})"


class Relay(BusModel):
    """How relaying the outbox of one alias last went."""

    alias = NameField(primary_key=True)
    looked_at = models.DateTimeField()
    moved_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"relay of {self.alias}"
