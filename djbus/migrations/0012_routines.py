from djbus.store.schema.operations import RoutinesMigration


class Migration(RoutinesMigration):
    dependencies = [("djbus", "0011_alerts")]
