from django.db import migrations, models

from djbus.models.base import NameField
from djbus.store.schema.operations import AddColumn, AddIndexConcurrently


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("djbus", "0009_logs")]

    operations = [
        AddColumn("deadjob", "fingerprint", models.BigIntegerField(null=True)),
        AddColumn("release", "withdrawn", models.TextField(null=True)),
        AddColumn("tally", "revision", models.TextField(null=True)),
        AddColumn("tally", "is_retry", models.BooleanField(null=True)),
        AddColumn("process", "slot", models.TextField(null=True)),
        AddColumn("process", "restarts", models.JSONField(null=True)),
        AddIndexConcurrently(
            "recurringtaskrun",
            models.Index(
                condition=models.Q(("skipped__isnull", False)),
                fields=["skipped", "at"],
                name="djbus_recurring_skips",
            ),
        ),
        # This is last, since it is the one step that could not be run again.
        migrations.CreateModel(
            name="TaskRevision",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "revision",
                        "task",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("task", NameField()),
                ("revision", NameField()),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("succeeded", models.BigIntegerField()),
                ("failed", models.BigIntegerField()),
                ("first_attempts", models.BigIntegerField()),
                ("first_failures", models.BigIntegerField()),
                ("run_seconds", models.FloatField()),
                ("runs", models.JSONField()),
                ("latest", models.JSONField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(name="djbus_revisions_of_task", fields=["task", "first_at"])
                ],
            },
        ),
    ]
