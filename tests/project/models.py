from django.db import models


class Note(models.Model):
    """A task's effect on the database."""

    text = models.TextField()

    def __str__(self):
        return self.text
