from django.db import migrations, models

from djbus.models.base import NameField
from djbus.store.schema.operations import Step, on_postgresql

# The rows of these tables are written, read once and deleted.
AUTOVACUUM = [
    f"""
    ALTER TABLE {{schema}}.djbus_{table} SET (
        autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,
        vacuum_truncate = false
    )
    """
    for table in ("wakeup", "eventwait")
]


class Migration(migrations.Migration):
    dependencies = [
        ("djbus", "0003_columns"),
    ]

    operations = [
        migrations.CreateModel(
            name="EventWait",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "job_id",
                        "topic",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                ("topic", NameField()),
                ("step", models.IntegerField()),
            ],
            options={"abstract": False, "default_permissions": ()},
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "job_id",
                        "number",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                ("number", models.IntegerField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("step", "Step"),
                            ("sleep", "Sleep"),
                            ("receive", "Receive"),
                            ("call", "Call"),
                            ("each", "Each"),
                        ]
                    ),
                ),
                ("name", models.TextField()),
                ("occurrence", models.IntegerField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("open", "Open"),
                            ("parked", "Parked"),
                            ("failed", "Failed"),
                            ("caught", "Caught"),
                            ("done", "Done"),
                        ]
                    ),
                ),
                ("claim", models.IntegerField()),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("until", models.DateTimeField(null=True)),
                ("result", models.TextField(null=True)),
                ("error_class", models.TextField(null=True)),
                ("message", models.TextField(null=True)),
                ("event", models.BigIntegerField(null=True)),
                ("detail", models.JSONField(null=True)),
            ],
            options={"abstract": False, "default_permissions": ()},
        ),
        migrations.CreateModel(
            name="Wakeup",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("topics", models.JSONField(null=True)),
                ("above", models.BigIntegerField(null=True)),
                ("job_id", models.BigIntegerField(null=True)),
                ("children", models.JSONField(null=True)),
            ],
            options={"abstract": False, "default_permissions": ()},
        ),
        migrations.AlterField(
            model_name="deadjob",
            name="cause",
            field=models.TextField(
                choices=[
                    ("exhausted", "Exhausted"),
                    ("not_retryable", "Not Retryable"),
                    ("aborted", "Aborted"),
                    ("crashed", "Crashed"),
                    ("interrupted", "Interrupted"),
                    ("unknown_task", "Unknown Task"),
                    ("unfit_event", "Unfit Event"),
                    ("unstorable_result", "Unstorable Result"),
                    ("step_error", "Step Error"),
                    ("row_deleted", "Row Deleted"),
                ]
            ),
        ),
        migrations.AddIndex(
            model_name="eventwait",
            index=models.Index(fields=["topic", "job_id"], name="djbus_eventwait_topic"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("event__isnull", False)),
                fields=["event", "job_id"],
                name="djbus_step_event",
            ),
        ),
        Step("Tune autovacuum", on_postgresql(*AUTOVACUUM), on_postgresql()),
    ]
