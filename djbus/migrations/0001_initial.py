from django.db import migrations, models

import djbus.models.base


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("supervisor", djbus.models.base.NameField(null=True)),
                (
                    "role",
                    models.TextField(
                        choices=[
                            ("supervisor", "Supervisor"),
                            ("worker", "Worker"),
                            ("scheduler", "Scheduler"),
                        ]
                    ),
                ),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("revision", models.TextField(blank=True)),
                ("group", models.TextField(blank=True)),
                ("queues", models.JSONField(default=list)),
                ("threads", models.IntegerField()),
                ("draining", models.BooleanField()),
                ("lease", models.DurationField()),
                ("started_at", models.DateTimeField()),
                ("beat_at", models.DateTimeField()),
            ],
            options={
                "verbose_name_plural": "processes",
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DeadJob",
            fields=[
                ("enqueued_at", models.DateTimeField()),
                ("run_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("claim", models.IntegerField()),
                ("attempts", models.IntegerField()),
                ("max_attempts", models.IntegerField()),
                ("redrives", models.IntegerField()),
                ("priority", models.SmallIntegerField()),
                ("task", djbus.models.base.NameField()),
                ("queue", djbus.models.base.NameField()),
                ("payload", models.TextField()),
                ("overrides", models.TextField(null=True)),
                ("labels", models.JSONField(null=True)),
                ("keep", models.DurationField(null=True)),
                ("process", djbus.models.base.NameField(null=True)),
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("last_started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField()),
                (
                    "cause",
                    models.TextField(
                        choices=[
                            ("exhausted", "Exhausted"),
                            ("not_retryable", "Not Retryable"),
                            ("aborted", "Aborted"),
                            ("crashed", "Crashed"),
                            ("unknown_task", "Unknown Task"),
                            ("unstorable_result", "Unstorable Result"),
                        ]
                    ),
                ),
                ("error_class", djbus.models.base.NameField()),
                ("message", models.TextField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [models.Index(fields=["finished_at", "id"], name="djbus_dead_at")],
            },
        ),
        migrations.CreateModel(
            name="FailedEvent",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField()),
                ("claim", models.IntegerField()),
                ("attempt", models.IntegerField()),
                ("spent", models.BooleanField()),
                ("redrives", models.IntegerField()),
                ("started_at", models.DateTimeField()),
                ("failed_at", models.DateTimeField()),
                ("task", djbus.models.base.NameField()),
                ("queue", djbus.models.base.NameField()),
                ("error_class", djbus.models.base.NameField()),
                ("message", models.TextField()),
                ("traceback", models.TextField()),
                ("process", djbus.models.base.NameField()),
                ("revision", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("job_id", "claim"), name="djbus_failure_once_a_claim"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="FinishedJob",
            fields=[
                ("enqueued_at", models.DateTimeField()),
                ("run_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("claim", models.IntegerField()),
                ("attempts", models.IntegerField()),
                ("max_attempts", models.IntegerField()),
                ("redrives", models.IntegerField()),
                ("priority", models.SmallIntegerField()),
                ("task", djbus.models.base.NameField()),
                ("queue", djbus.models.base.NameField()),
                ("payload", models.TextField()),
                ("overrides", models.TextField(null=True)),
                ("labels", models.JSONField(null=True)),
                ("keep", models.DurationField(null=True)),
                ("process", djbus.models.base.NameField(null=True)),
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("last_started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField()),
                (
                    "outcome",
                    models.TextField(
                        choices=[("succeeded", "Succeeded"), ("discarded", "Discarded")]
                    ),
                ),
                ("result", models.TextField(null=True)),
                ("keep_until", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("keep_until__isnull", True)),
                        fields=["finished_at"],
                        name="djbus_finished_at",
                    ),
                    models.Index(
                        condition=models.Q(("keep_until__isnull", False)),
                        fields=["keep_until"],
                        name="djbus_finished_keep_until",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("enqueued_at", models.DateTimeField()),
                ("run_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("claim", models.IntegerField()),
                ("attempts", models.IntegerField()),
                ("max_attempts", models.IntegerField()),
                ("redrives", models.IntegerField()),
                ("priority", models.SmallIntegerField()),
                ("task", djbus.models.base.NameField()),
                ("queue", djbus.models.base.NameField()),
                ("payload", models.TextField()),
                ("overrides", models.TextField(null=True)),
                ("labels", models.JSONField(null=True)),
                ("keep", models.DurationField(null=True)),
                ("process", djbus.models.base.NameField(null=True)),
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("ready", "Ready"),
                            ("scheduled", "Scheduled"),
                            ("retrying", "Retrying"),
                            ("running", "Running"),
                        ]
                    ),
                ),
                ("position", models.BigIntegerField(null=True)),
                ("claimed_at", models.DateTimeField(null=True)),
                ("crashes", models.SmallIntegerField()),
                ("cause", models.TextField(null=True)),
                ("unknown_since", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "ready")),
                        fields=["queue", "position"],
                        name="djbus_job_ready",
                    ),
                    models.Index(
                        condition=models.Q(("state__in", ["scheduled", "retrying"])),
                        fields=["run_at"],
                        name="djbus_job_due",
                    ),
                    models.Index(
                        condition=models.Q(("state", "running")),
                        fields=["process", "claimed_at"],
                        name="djbus_job_running",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("process__isnull", False), ("state", "running")),
                            models.Q(
                                models.Q(("state", "running"), _negated=True),
                                ("process__isnull", True),
                            ),
                            _connector="OR",
                        ),
                        name="djbus_job_process_while_running",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("state", "ready"), _negated=True),
                            ("position__isnull", False),
                            _connector="OR",
                        ),
                        name="djbus_job_position_while_ready",
                    ),
                ],
            },
        ),
    ]
