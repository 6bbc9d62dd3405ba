from django.db import migrations

from djbus.store.schema.operations import add_expression_index


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("djbus", "0005_fair")]

    operations = [
        # The first column is the routine `lane_hash`, written out.
        # The last column is the position's serial, so that `djbus_job_ready` cannot give its order.
        add_expression_index(
            "djbus_job_fair",
            """
            djbus_job (
                hashtextextended(queue, position >> 51), (limits ->> 'fair') COLLATE "C",
                (position & 2251799813685247)
            ) WHERE state = 'ready' AND limits ? 'fair'
            """,
        ),
        # It has the waiters with a stamp.
        # The sum keeps `djbus_job_blocked` from giving the same order.
        add_expression_index(
            "djbus_job_fair_waiters",
            """
            djbus_job (waits_on, coalesce(limits ->> 'fair', '') COLLATE "C", (position + 0))
            WHERE waits_on IS NOT NULL AND position & 1125899906842624 <> 0
            """,
        ),
        # The columns are the routines `item_lane`, `item_group` and `item_place`, written out.
        add_expression_index(
            "djbus_job_items",
            """
            djbus_job (
                (CASE WHEN state = 'scheduled' THEN -1 ELSE position >> 51 END),
                (
                    (limits ->> 'chunk') || ' ' || coalesce(limits ->> 'chunk_most', '') || ' '
                    || crashes::text
                ) COLLATE "C",
                (
                    CASE WHEN state = 'scheduled'
                    THEN date_part('epoch', run_at - timestamptz 'epoch')::bigint ELSE position END
                )
            ) WHERE limits ? 'chunk' AND process IS NULL AND position IS NOT NULL
            """,
        ),
    ]
