from django.db import migrations, models

import djbus.models.base


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Activity",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField(db_index=True)),
                ("by", models.TextField(blank=True)),
                ("action", models.TextField()),
                ("facts", models.JSONField()),
            ],
            options={
                "verbose_name": "bus",
                "verbose_name_plural": "bus",
                "permissions": [
                    ("view_bus", "Can view the bus"),
                    ("view_payloads", "Can view arguments, results and error text"),
                    ("operate_bus", "Can operate the bus"),
                ],
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DeployTask",
            fields=[
                ("key", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("disabled_at", models.DateTimeField(null=True)),
                ("disabled_by", models.TextField(blank=True)),
                ("failures", models.IntegerField()),
                ("error", models.TextField(blank=True)),
                ("retry_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Followup",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField()),
                ("cancel_above", models.BigIntegerField(null=True)),
                ("draft", models.JSONField(null=True)),
                ("retry_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Gauge",
            fields=[
                ("name", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("read_at", models.DateTimeField()),
                ("ready", models.BigIntegerField()),
                ("ended", models.BigIntegerField()),
                ("rate", models.FloatField()),
                ("trend", models.FloatField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Manifest",
            fields=[
                ("name", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("revision", models.TextField(blank=True)),
                ("digests", models.JSONField()),
                ("live_until", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="OutboxEvent",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("event_id", models.TextField()),
                ("topic", models.TextField()),
                ("published_at", models.DateTimeField()),
                ("delay", models.FloatField(null=True)),
                ("payload", models.TextField()),
                ("headers", models.TextField()),
                ("labels", models.TextField()),
                ("subscribers", models.TextField()),
                ("trace", models.TextField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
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
                            ("web", "Web"),
                        ]
                    ),
                ),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("revision", models.TextField(blank=True)),
                ("group", models.TextField(blank=True)),
                ("queues", models.JSONField(default=list)),
                ("threads", models.IntegerField()),
                ("ready", models.BooleanField()),
                ("draining", models.BooleanField()),
                ("condition", models.TextField(null=True)),
                ("setup", models.JSONField(null=True)),
                ("wish", models.TextField(null=True)),
                ("wished_by", models.TextField(null=True)),
                ("stacks_wanted", models.BooleanField(null=True)),
                ("stacks", models.JSONField(null=True)),
                ("stacks_at", models.DateTimeField(null=True)),
                ("memory", models.BigIntegerField(null=True)),
                ("attempts", models.BigIntegerField(null=True)),
                ("job_rate", models.FloatField(null=True)),
                ("failure_rate", models.FloatField(null=True)),
                ("progress", models.JSONField(null=True)),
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
            name="Relay",
            fields=[
                ("alias", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("looked_at", models.DateTimeField()),
                ("moved_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Release",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("revision", models.TextField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Rollout",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                ("checked_at", models.DateTimeField()),
                ("uniform", models.TextField(null=True)),
                ("uniform_since", models.DateTimeField()),
                ("settled", models.TextField(null=True)),
                ("rollovers", models.IntegerField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Roster",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                ("digest", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="StreamSpan",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                ("floor", models.BigIntegerField()),
                ("head", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("queue", djbus.models.base.NameField()),
                ("task", djbus.models.base.NameField()),
                ("outcome", models.TextField()),
                ("jobs", models.IntegerField()),
                ("run_bucket", models.SmallIntegerField(null=True)),
                ("wait_bucket", models.SmallIntegerField(null=True)),
                ("run_seconds", models.FloatField(null=True)),
                ("longest_run", models.FloatField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="VacuumDebt",
            fields=[
                ("name", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("since", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("total", models.BigIntegerField()),
                ("succeeded", models.BigIntegerField()),
                ("dead", models.BigIntegerField()),
                ("dropped", models.BigIntegerField()),
                ("cancelled_by", models.TextField(null=True)),
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField(blank=True)),
                ("created_at", models.DateTimeField()),
                ("parent", models.BigIntegerField(null=True)),
                ("lineage", models.JSONField()),
                ("is_sealed", models.BooleanField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("cancelled_at", models.DateTimeField(null=True)),
                ("callbacks", models.JSONField()),
                ("fired", models.JSONField()),
                ("marks", models.JSONField()),
            ],
            options={
                "verbose_name_plural": "batches",
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("parent__isnull", False)),
                        fields=["parent", "id"],
                        name="djbus_batch_inner",
                    ),
                    models.Index(
                        condition=models.Q(("finished_at", None)),
                        fields=["id"],
                        name="djbus_batch_open",
                    ),
                    models.Index(
                        condition=models.Q(("finished_at__isnull", False), ("parent", None)),
                        fields=["finished_at"],
                        name="djbus_batch_done",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="BatchChange",
            fields=[
                ("total", models.BigIntegerField()),
                ("succeeded", models.BigIntegerField()),
                ("dead", models.BigIntegerField()),
                ("dropped", models.BigIntegerField()),
                ("cancelled_by", models.TextField(null=True)),
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("batch", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [models.Index(fields=["batch", "id"], name="djbus_batchchange_unread")],
            },
        ),
        migrations.CreateModel(
            name="Breaker",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("name", djbus.models.base.NameField()),
                ("failures", models.IntegerField()),
                ("trips", models.IntegerField()),
                ("opened_at", models.DateTimeField(null=True)),
                ("open_until", models.DateTimeField(null=True)),
                ("trial", models.BigIntegerField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("open_until__isnull", False)),
                        fields=["open_until"],
                        name="djbus_breaker_open",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("kind", "name"), name="djbus_breaker_once")
                ],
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
                ("limits", models.JSONField(null=True)),
                ("event", models.BigIntegerField(null=True)),
                ("batch", models.BigIntegerField(null=True)),
                ("dependencies", models.IntegerField(null=True)),
                ("on_failure", models.JSONField(null=True)),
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
                            ("interrupted", "Interrupted"),
                            ("unknown_task", "Unknown Task"),
                            ("unfit_event", "Unfit Event"),
                            ("unstorable_result", "Unstorable Result"),
                        ]
                    ),
                ),
                ("error_class", djbus.models.base.NameField()),
                ("message", models.TextField()),
                ("watcher", models.TextField(null=True)),
                ("order_key", djbus.models.base.NameField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["finished_at", "id"], name="djbus_dead_at"),
                    models.Index(
                        condition=models.Q(("event__isnull", False)),
                        fields=["id"],
                        name="djbus_dead_deliveries",
                    ),
                    models.Index(
                        condition=models.Q(("batch__isnull", False)),
                        fields=["batch", "id"],
                        name="djbus_dead_members",
                    ),
                    models.Index(
                        condition=models.Q(("order_key__isnull", False)),
                        fields=["order_key", "id"],
                        name="djbus_dead_ordered",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Declaration",
            fields=[
                ("digest", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("key", djbus.models.base.NameField()),
                ("definition", models.JSONField()),
                ("introduced_at", models.DateTimeField()),
                ("in_force", models.BooleanField()),
                ("omitted_since", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("in_force", True)),
                        fields=("kind", "key"),
                        name="djbus_declaration_in_force",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "job_id",
                        "rank",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                ("rank", models.IntegerField()),
                ("needs", models.BigIntegerField()),
            ],
            options={
                "verbose_name_plural": "dependencies",
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["needs", "job_id"], name="djbus_dependency_needs")
                ],
            },
        ),
        migrations.CreateModel(
            name="DeployTaskRun",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("key", djbus.models.base.NameField()),
                ("at", models.DateTimeField()),
                ("by", models.TextField(null=True)),
                ("job_id", models.BigIntegerField(null=True)),
                ("outcome", models.TextField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("occasion", djbus.models.base.NameField()),
                ("revision", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["key", "occasion", "id"], name="djbus_deploy_run_of"),
                    models.Index(fields=["job_id"], name="djbus_deploy_run_job"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("by__isnull", True)),
                        fields=("key", "occasion"),
                        name="djbus_deploy_run_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Ending",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("watcher", models.TextField()),
                ("job_id", models.BigIntegerField()),
                ("outcome", models.TextField()),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [models.Index(fields=["watcher", "id"], name="djbus_ending_unread")],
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
                ("limits", models.JSONField(null=True)),
                ("event", models.BigIntegerField(null=True)),
                ("batch", models.BigIntegerField(null=True)),
                ("dependencies", models.IntegerField(null=True)),
                ("on_failure", models.JSONField(null=True)),
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("last_started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField()),
                (
                    "outcome",
                    models.TextField(
                        choices=[
                            ("succeeded", "Succeeded"),
                            ("cancelled", "Cancelled"),
                            ("discarded", "Discarded"),
                            ("expired", "Expired"),
                        ]
                    ),
                ),
                ("result", models.TextField(null=True)),
                ("ended_by", models.TextField(null=True)),
                ("cause", models.TextField(null=True)),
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
                        fields=["finished_at"],
                        name="djbus_finished_at_if_kept",
                    ),
                    models.Index(
                        condition=models.Q(("outcome", "succeeded"), _negated=True),
                        fields=["outcome", "finished_at"],
                        name="djbus_finished_otherwise",
                    ),
                    models.Index(
                        condition=models.Q(("batch__isnull", False)),
                        fields=["batch", "id"],
                        name="djbus_finished_members",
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
                ("limits", models.JSONField(null=True)),
                ("event", models.BigIntegerField(null=True)),
                ("batch", models.BigIntegerField(null=True)),
                ("dependencies", models.IntegerField(null=True)),
                ("on_failure", models.JSONField(null=True)),
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("ready", "Ready"),
                            ("scheduled", "Scheduled"),
                            ("retrying", "Retrying"),
                            ("blocked", "Blocked"),
                            ("running", "Running"),
                        ]
                    ),
                ),
                ("position", models.BigIntegerField(null=True)),
                ("claimed_at", models.DateTimeField(null=True)),
                ("crashes", models.SmallIntegerField()),
                ("cause", models.TextField(null=True)),
                ("unknown_since", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("unique_key", djbus.models.base.NameField(null=True)),
                ("order_key", djbus.models.base.NameField(null=True)),
                ("slot_key", djbus.models.base.NameField(null=True)),
                ("slot", models.IntegerField(null=True)),
                ("waits_on", djbus.models.base.NameField(null=True)),
                ("cancelled_by", models.TextField(null=True)),
                ("watcher", models.TextField(null=True)),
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
                        condition=models.Q(("state", "retrying")),
                        fields=["run_at"],
                        name="djbus_job_retrying",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("expires_at__isnull", False), ("process__isnull", True)
                        ),
                        fields=["expires_at"],
                        name="djbus_job_expiring",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("state", "blocked"), ("waits_on__isnull", False), _connector="OR"
                        ),
                        fields=["waits_on", "position"],
                        name="djbus_job_blocked",
                    ),
                    models.Index(
                        condition=models.Q(("event__isnull", False)),
                        fields=["state", "id"],
                        name="djbus_job_deliveries",
                    ),
                    models.Index(
                        condition=models.Q(("batch__isnull", False)),
                        fields=["batch", "id"],
                        name="djbus_job_members",
                    ),
                    models.Index(
                        condition=models.Q(("cancelled_by__isnull", False)),
                        fields=["process"],
                        name="djbus_job_cancelling",
                    ),
                    models.Index(
                        condition=models.Q(("order_key__isnull", False), ("process__isnull", True)),
                        fields=["order_key", "id"],
                        name="djbus_job_ordered",
                    ),
                    models.Index(
                        condition=models.Q(("state", "running")),
                        fields=["process", "claimed_at"],
                        name="djbus_job_running",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("unique_key__isnull", False)),
                        fields=("unique_key",),
                        name="djbus_job_unique",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("slot_key__isnull", False)),
                        fields=("slot_key", "slot"),
                        name="djbus_job_one_in_a_slot",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(
                            ("order_key__isnull", False), ("process__isnull", False)
                        ),
                        fields=("order_key",),
                        name="djbus_job_one_has_the_turn",
                    ),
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
        migrations.CreateModel(
            name="Lock",
            fields=[
                ("name", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("wake_at", models.DateTimeField(null=True)),
                ("unfinished", models.BooleanField()),
                ("starts", models.JSONField(null=True)),
                ("per", models.FloatField(null=True)),
                ("leader", models.BigIntegerField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("wake_at__isnull", False)),
                        fields=["wake_at"],
                        name="djbus_lock_due",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="PublishedEvent",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("event_id", djbus.models.base.NameField()),
                ("topic", djbus.models.base.NameField()),
                ("payload", models.TextField()),
                ("headers", models.TextField()),
                ("published_at", models.DateTimeField()),
                ("replayed_from", models.TextField(null=True)),
                ("deliveries", models.JSONField()),
                ("kept_from", models.DateTimeField(null=True)),
                ("outbox", models.TextField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["kept_from"], name="djbus_event_kept_from"),
                    models.Index(fields=["topic", "id"], name="djbus_event_topic"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("event_id",), name="djbus_event_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Queue",
            fields=[
                ("name", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("paused_at", models.DateTimeField(null=True)),
                ("paused_until", models.DateTimeField(null=True)),
                ("paused_by", models.TextField(blank=True)),
                ("pause_reason", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("paused_at__isnull", False)),
                        fields=["name"],
                        name="djbus_queue_paused",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="RecurringTask",
            fields=[
                ("key", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("disabled_at", models.DateTimeField(null=True)),
                ("disabled_by", models.TextField(blank=True)),
                ("failures", models.IntegerField()),
                ("error", models.TextField(blank=True)),
                ("digest", djbus.models.base.NameField(null=True)),
                ("definition", models.JSONField()),
                ("cursor", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("ahead", models.DurationField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["due_at"], name="djbus_recurring_due"),
                    models.Index(
                        condition=models.Q(("digest__isnull", False)),
                        fields=["key"],
                        name="djbus_recurring_declared",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RecurringTaskRun",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("key", djbus.models.base.NameField()),
                ("at", models.DateTimeField()),
                ("by", models.TextField(null=True)),
                ("job_id", models.BigIntegerField(null=True)),
                ("outcome", models.TextField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("tick", models.DateTimeField(null=True)),
                ("skipped", models.TextField(null=True)),
                ("first_tick", models.DateTimeField(null=True)),
                ("behind", models.BigIntegerField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["key", "id"], name="djbus_recurring_run_of"),
                    models.Index(fields=["job_id"], name="djbus_recurring_run_job"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("key", "tick"), name="djbus_recurring_tick_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("span", models.IntegerField()),
                ("start", models.DateTimeField()),
                ("queue", djbus.models.base.NameField()),
                ("task", djbus.models.base.NameField()),
                ("succeeded", models.BigIntegerField()),
                ("failed", models.BigIntegerField()),
                ("dead", models.BigIntegerField()),
                ("dropped", models.BigIntegerField()),
                ("timed_runs", models.BigIntegerField()),
                ("run_seconds", models.FloatField()),
                ("longest_run", models.FloatField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("span", "start", "queue", "task"), name="djbus_rollup_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Series",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("span", models.IntegerField()),
                ("start", models.DateTimeField()),
                ("kind", models.TextField()),
                ("bucket", models.SmallIntegerField()),
                ("value", models.BigIntegerField()),
            ],
            options={
                "verbose_name_plural": "series",
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("span", "start", "kind", "bucket"), name="djbus_series_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="StreamMessage",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("stream", djbus.models.base.NameField()),
                ("event", models.TextField()),
                ("data", models.TextField(blank=True)),
                ("is_json", models.BooleanField()),
                ("key", models.TextField(null=True)),
                ("due_at", models.DateTimeField()),
                ("position", models.BigIntegerField(null=True)),
                ("placed_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["stream", "position"], name="djbus_message_stream"),
                    models.Index(
                        condition=models.Q(("position", None)),
                        fields=["due_at"],
                        name="djbus_message_due",
                    ),
                    models.Index(
                        condition=models.Q(("position__isnull", False)),
                        fields=["position"],
                        name="djbus_message_placed",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="TaskPause",
            fields=[
                ("name", djbus.models.base.NameField(primary_key=True, serialize=False)),
                ("paused_at", models.DateTimeField(null=True)),
                ("paused_until", models.DateTimeField(null=True)),
                ("paused_by", models.TextField(blank=True)),
                ("pause_reason", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("paused_at__isnull", False)),
                        fields=["name"],
                        name="djbus_taskpause_paused",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Total",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("queue", djbus.models.base.NameField()),
                ("kind", models.TextField()),
                ("doubling", models.SmallIntegerField()),
                ("jobs", models.BigIntegerField()),
                ("microseconds", models.DecimalField(decimal_places=0, max_digits=40)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("queue", "kind", "doubling"), name="djbus_total_once"
                    )
                ],
            },
        ),
    ]
