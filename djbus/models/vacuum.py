from django.db import models

from djbus.models.base import BusModel, NameField


class VacuumDebt(BusModel):
    """A table of djbus's with enough dead rows for autovacuum, which has yet to come.

    PostgreSQL does not say since when, and only that tells a burst of work from neglect.
    """

    name = NameField(primary_key=True)
    since = models.DateTimeField()

    def __str__(self) -> str:
        return f"vacuum of {self.name}"
