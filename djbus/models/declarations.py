"""What the project's code declares, as each version of that code has declared it."""

from django.db import models

from djbus.models.base import BusModel, NameField


class Declaration(BusModel):
    """One definition of one thing. Of those with the same kind and key, one is in force."""

    # A hash of the kind, the key and the definition.
    digest = NameField(primary_key=True)
    kind = models.TextField()
    key = NameField()
    definition = models.JSONField()
    introduced_at = models.DateTimeField()
    in_force = models.BooleanField()
    # Null while a live process declares it.
    omitted_since = models.DateTimeField(null=True)

    class Meta(BusModel.Meta):
        constraints = [
            models.UniqueConstraint(
                name="djbus_declaration_in_force",
                fields=["kind", "key"],
                condition=models.Q(in_force=True),
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Manifest(BusModel):
    """All that the code of one `runbus` declares. Its supervisor keeps it live until it drains."""

    name = NameField(primary_key=True)
    revision = models.TextField(blank=True)
    digests = models.JSONField()
    live_until = models.DateTimeField()

    def __str__(self) -> str:
        return f"manifest of {self.revision or 'no revision'}"
