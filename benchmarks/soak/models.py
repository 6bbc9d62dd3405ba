from django.db import models


class Row(models.Model):
    """What a backfill walks. `database.TABLES` makes and fills the table."""

    id = models.IntegerField(primary_key=True)

    class Meta:
        managed = False

    def __str__(self) -> str:
        return f"row {self.id}"
