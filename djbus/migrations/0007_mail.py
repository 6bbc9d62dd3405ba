import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("djbus", "0006_indexes")]

    operations = [
        migrations.CreateModel(
            name="QueuedMail",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField(null=True)),
                ("content", models.BinaryField()),
                ("waiting", models.JSONField()),
                ("refused", models.JSONField(default=dict)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [models.Index(fields=["job_id"], name="djbus_queuedmail_job")],
            },
        ),
    ]
