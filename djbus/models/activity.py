from django.db import models

from djbus.models.base import BusModel


class Activity(BusModel):
    """Something that an operator did."""

    id = models.BigAutoField(primary_key=True)
    at = models.DateTimeField(db_index=True)
    # A name, not a foreign key: users may be in another database, and may be deleted.
    by = models.TextField(blank=True)
    action = models.TextField()
    facts = models.JSONField()

    class Meta(BusModel.Meta):
        verbose_name = "bus"
        verbose_name_plural = "bus"
        permissions = [
            ("view_bus", "Can view the bus"),
            ("view_payloads", "Can view arguments, results and error text"),
            ("operate_bus", "Can operate the bus"),
        ]

    def __str__(self) -> str:
        return f"{self.action} by {self.by}"
