from django.db import migrations, models

from djbus.store.schema.operations import AddColumn


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("djbus", "0002_routines")]

    operations = [
        AddColumn("job", "facts", models.JSONField(null=True)),
        AddColumn("finishedjob", "facts", models.JSONField(null=True)),
        AddColumn("deadjob", "facts", models.JSONField(null=True)),
        AddColumn("process", "routines", models.TextField(null=True)),
    ]
