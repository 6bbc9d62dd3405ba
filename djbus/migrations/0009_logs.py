from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("djbus", "0008_values")]

    operations = [
        migrations.CreateModel(
            name="JobLog",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField()),
                ("claim", models.IntegerField()),
                ("attempt", models.IntegerField()),
                ("redrives", models.IntegerField()),
                ("claimed_at", models.DateTimeField()),
                ("jobs", models.IntegerField()),
                ("written", models.BigIntegerField()),
                ("left_out", models.BigIntegerField()),
                ("lines", models.TextField()),
                ("holder", models.BigIntegerField(null=True)),
                ("holder_claim", models.IntegerField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("holder__isnull", False)),
                        fields=["holder", "holder_claim"],
                        name="djbus_joblog_items",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("job_id", "claim"), name="djbus_log_once_a_claim"
                    )
                ],
            },
        ),
    ]
