import uuid

from django.db import migrations, models

from djbus.models.base import NameField

_OPTIONS = {"abstract": False, "default_permissions": ()}


class Migration(migrations.Migration):
    dependencies = [("djbus", "0010_releases")]

    operations = [
        migrations.CreateModel(
            name="AlertWatch",
            fields=[
                ("key", NameField(primary_key=True, serialize=False)),
                ("due_at", models.DateTimeField()),
                ("looked_at", models.DateTimeField(null=True)),
            ],
            options=_OPTIONS,
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("key", NameField()),
                ("code", models.TextField()),
                ("facts", models.JSONField()),
                ("sentence", models.TextField()),
                ("url", models.TextField()),
                ("began_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
                ("opened_at", models.DateTimeField(null=True)),
                ("absent_since", models.DateTimeField(null=True)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("is_relapse", models.BooleanField(default=False)),
            ],
            options={
                **_OPTIONS,
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("resolved_at", None)),
                        fields=("key",),
                        name="djbus_incident_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "incident",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="notices",
                        to="djbus.incident",
                    ),
                ),
                ("destination", NameField()),
                ("told_at", models.DateTimeField(null=True)),
                ("told_resolved", models.BooleanField(default=False)),
                ("held_until", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("error", models.TextField(default="")),
            ],
            options={
                **_OPTIONS,
                "constraints": [
                    models.UniqueConstraint(
                        fields=("incident", "destination"), name="djbus_notice_once"
                    )
                ],
            },
        ),
    ]
