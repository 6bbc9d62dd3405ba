from django.db import models

from djbus.models.base import BusModel, NameField


class VacuumDebt(BusModel):
    """A table of djbus's with enough dead rows for autovacuum, which has yet to come.

    PostgreSQL does not record since when. Without that, a burst of work looks like a vacuum
    that never comes.
    """

    name = NameField(primary_key=True)
    since = models.DateTimeField()

    def __str__(self) -> str:
        return f"vacuum of {self.name}"
