from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, NameField, index


class StoredValue(BusModel):
    """A result that no job's row can hold, or a part of one: see `store/values.py`."""

    key = NameField(primary_key=True)
    value = models.BinaryField()
    # The value is kept for at least as long as this job is.
    job_id = models.BigIntegerField(null=True)
    stored_at = models.DateTimeField()
    # KEEP_FINISHED counts from this time. A part has none, and is deleted with its whole.
    kept_from = models.DateTimeField(null=True)

    class Meta(BusModel.Meta):
        indexes = [index("djbus_storedvalue_kept", "kept_from", where=Q(kept_from__isnull=False))]

    def __str__(self) -> str:
        return str(self.key)
