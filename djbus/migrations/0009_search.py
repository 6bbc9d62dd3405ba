from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("djbus", "0008_values")]
