from django.db import migrations, models

from djbus.models.base import LastingIdField, NameField
from djbus.store.schema.operations import AddColumn, AddIndexConcurrently, Step, on_postgresql

# The first release left these behind when it pruned a job that an operator had marked as handled.
STRAY_FAILURES = """
    DELETE FROM {schema}.djbus_failedevent e WHERE e.claim <= 1
        AND NOT EXISTS (SELECT FROM {schema}.djbus_job j WHERE j.id = e.job_id)
        AND NOT EXISTS (SELECT FROM {schema}.djbus_deadjob d WHERE d.id = e.job_id)
        AND NOT EXISTS (SELECT FROM {schema}.djbus_finishedjob f WHERE f.id = e.job_id)
"""


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("djbus", "0002_routines")]

    operations = [
        AddColumn("job", "facts", models.JSONField(null=True)),
        AddColumn("finishedjob", "facts", models.JSONField(null=True)),
        AddColumn("deadjob", "facts", models.JSONField(null=True)),
        AddColumn("process", "routines", models.TextField(null=True)),
        AddColumn("publishedevent", "labels", models.JSONField(null=True)),
        AddColumn("publishedevent", "due_at", models.DateTimeField(null=True)),
        AddIndexConcurrently(
            "publishedevent",
            models.Index(name="djbus_event_to_receive", fields=["topic", "published_at", "id"]),
        ),
        AddColumn("declaration", "project", models.TextField(null=True)),
        AddColumn("manifest", "project", models.TextField(null=True)),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(name, "id", LastingIdField(primary_key=True, serialize=False))
                for name in ("job", "publishedevent")
            ]
        ),
        Step("Delete failures that have no job", on_postgresql(STRAY_FAILURES), on_postgresql()),
        # This is last, since it is the one step that could not be run again.
        migrations.CreateModel(
            name="IdMark",
            fields=[
                ("name", NameField(primary_key=True, serialize=False)),
                ("issued", models.BigIntegerField()),
            ],
            options={"abstract": False, "default_permissions": ()},
        ),
    ]
