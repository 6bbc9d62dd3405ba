from django.db import models


class Account(models.Model):
    """Its table is made by the scenario, since not every contender migrates."""

    id = models.IntegerField(primary_key=True)
    name = models.TextField()
    balance = models.IntegerField()

    class Meta:
        managed = False
        db_table = "account"

    def __str__(self) -> str:
        return self.name
