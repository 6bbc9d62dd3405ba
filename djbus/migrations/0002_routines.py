from django.db import migrations

from djbus.store.schema.operations import Step, on_postgresql
from djbus.store.schema.routine_sets import uninstall_all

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
# Rows that are written, read once and deleted.
NOTES = [
    f"""
    ALTER TABLE {{schema}}.djbus_{table} SET (
        autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,
        vacuum_truncate = false
    )
    """
    for table in ("tally", "followup", "batchchange", "streammessage")
]
LOCKS = """
    ALTER TABLE {schema}.djbus_lock SET (
        fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        vacuum_truncate = false
    )
"""
# For the dashboard's filters. A summary of each range of pages costs a finishing job far less
# than a b-tree would, and a job without labels pays nothing for theirs.
SEARCH = [
    """
    CREATE INDEX djbus_finished_search ON {schema}.djbus_finishedjob USING brin (
        task text_bloom_ops (n_distinct_per_range = 64),
        queue text_bloom_ops (n_distinct_per_range = 64),
        enqueued_at
    ) WITH (autosummarize = on)
    """,
    """
    CREATE INDEX djbus_finished_labels ON {schema}.djbus_finishedjob USING gin (labels)
    WHERE labels IS NOT NULL
    """,
    """
    CREATE INDEX djbus_job_labels ON {schema}.djbus_job USING gin (labels)
    WHERE labels IS NOT NULL
    """,
]
NO_SEARCH = [
    f"DROP INDEX {{schema}}.djbus_{name}"
    for name in ("finished_search", "finished_labels", "job_labels")
]


class Migration(migrations.Migration):
    dependencies = [("djbus", "0001_initial")]

    operations = [
        Step(
            "Tune vacuum, and index what the dashboard filters by",
            on_postgresql(AUTOVACUUM, BEATS, *NOTES, LOCKS, *SEARCH),
            on_postgresql(*NO_SEARCH),
        ),
        Step("Drop every set of routines, if reversed", on_postgresql(), uninstall_all),
    ]
