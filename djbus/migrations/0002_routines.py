from django.db import migrations

from djbus.store.ddl import add_routines, on_postgresql

# Vacuum by the number of dead rows, not by their share of a table that may be huge or empty.
# Truncating would lock out claims, for pages that the next backlog needs again.
AUTOVACUUM = """
    ALTER TABLE {schema}.djbus_job SET (
        autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,
        autovacuum_vacuum_cost_delay = 1, autovacuum_vacuum_cost_limit = 1000,
        vacuum_truncate = false
    )
"""
# Room on the page lets a beat rewrite its row in place.
BEATS = """
    ALTER TABLE {schema}.djbus_process SET (
        fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200
    )
"""


class Migration(migrations.Migration):
    dependencies = [("djbus", "0001_initial")]

    operations = [
        on_postgresql([AUTOVACUUM, BEATS]),
        add_routines(
            "age_v1",
            "beat_v1",
            "claim_v1",
            "discard_v1",
            "end_v1",
            "enqueue_and_notify_v1",
            "enqueue_many_v1",
            "enqueue_v1",
            "find_v1",
            "held_v1",
            "history_v1",
            "hold_v1",
            "notify_v1",
            "orphans_v1",
            "outstanding_v1",
            "position_v1",
            "promote_v1",
            "prune_v1",
            "redrive_v1",
            "set_back_v1",
            "standing_v1",
            "survey_v1",
        ),
    ]
