from django.db import migrations, models

from djbus.models.base import NameField
from djbus.store.schema.operations import AddColumn, add_expression_index


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("djbus", "0007_mail")]

    operations = [
        # These come first because they can be run again after an interruption.
        *(
            add_expression_index(
                f"djbus_{table}_named",
                f"""
                djbus_{table} ((labels ->> 'celery_id') COLLATE "C", id)
                WHERE labels ->> 'celery_id' IS NOT NULL
                """,
            )
            for table in ("job", "finishedjob", "deadjob")
        ),
        AddColumn("streammessage", "envelope", models.TextField(null=True)),
        migrations.CreateModel(
            name="StoredValue",
            fields=[
                ("key", NameField(primary_key=True, serialize=False)),
                ("value", models.BinaryField()),
                ("job_id", models.BigIntegerField(null=True)),
                ("stored_at", models.DateTimeField()),
                ("kept_from", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("kept_from__isnull", False)),
                        fields=["kept_from"],
                        name="djbus_storedvalue_kept",
                    )
                ],
            },
        ),
    ]
