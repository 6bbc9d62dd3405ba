from django.db import migrations, models

from djbus.models.base import NameField


class Migration(migrations.Migration):
    dependencies = [("djbus", "0004_steps")]

    operations = [
        migrations.CreateModel(
            name="FairKey",
            fields=[
                ("name", NameField(primary_key=True, serialize=False)),
                ("paused_at", models.DateTimeField(null=True)),
                ("paused_until", models.DateTimeField(null=True)),
                ("paused_by", models.TextField(blank=True)),
                ("pause_reason", models.TextField(blank=True)),
                ("weight", models.FloatField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("paused_at__isnull", False)),
                        fields=["name"],
                        name="djbus_fairkey_paused",
                    )
                ],
            },
        ),
    ]
