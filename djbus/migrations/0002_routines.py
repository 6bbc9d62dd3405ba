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
        on_postgresql([AUTOVACUUM, BEATS, *NOTES, LOCKS, *SEARCH], NO_SEARCH),
        add_routines(
            "admit_v1",
            "age_v1",
            "batch_counts_v1",
            "beat_v1",
            "breaker_v1",
            "bucket_v1",
            "call_back_v1",
            "call_off_v1",
            "cancel_batch_v1",
            "claim_v1",
            "contenders_v1",
            "copy_v1",
            "count_members_v1",
            "declare_v1",
            "declared_sizes_v1",
            "delivered_v1",
            "deploy_fire_v1",
            "deploy_gate_v1",
            "deploy_note_endings_v1",
            "deploy_state_v1",
            "deploy_sync_v1",
            "discard_dead_v1",
            "drop_v1",
            "end_v1",
            "enqueue_and_notify_v1",
            "enqueue_draft_v1",
            "enqueue_each_v1",
            "enqueue_many_v1",
            "enqueue_unique_v1",
            "enqueue_v1",
            "errands_v1",
            "expire_v1",
            "expiry_v1",
            "fate_v1",
            "find_v1",
            "fit_v1",
            "follow_v1",
            "forget_breakers_v1",
            "forget_v1",
            "gauge_v1",
            "graph_v1",
            "hand_on_v1",
            "held_v1",
            "history_v1",
            "hold_batch_v1",
            "hold_v1",
            "is_open_v1",
            "keys_v1",
            "lead_v1",
            "leave_word_v1",
            "lock_keys_v1",
            "may_wait_v1",
            "note_debts_v1",
            "note_starts_v1",
            "notify_v1",
            "open_batch_v1",
            "orphans_v1",
            "outstanding_v1",
            "paused_tasks_v1",
            "paused_v1",
            "position_v1",
            "progress_v1",
            "promote_v1",
            "prune_batches_v1",
            "prune_events_v1",
            "prune_v1",
            "publish_v1",
            "rate_v1",
            "recheck_v1",
            "reconcile_v1",
            "recurring_aim_v1",
            "recurring_cursors_v1",
            "recurring_due_v1",
            "recurring_put_v1",
            "recurring_record_v1",
            "recurring_remove_v1",
            "recurring_sync_v1",
            "recurring_tick_v1",
            "redrive_v1",
            "relayed_v1",
            "release_v1",
            "renew_v1",
            "require_v1",
            "results_v1",
            "retry_in_v1",
            "revise_v1",
            "roll_up_v1",
            "roster_sync_v1",
            "roster_v1",
            "run_now_v1",
            "seal_batch_v1",
            "seat_v1",
            "sequel_v1",
            "set_back_v1",
            "settle_batches_v1",
            "show_stacks_v1",
            "since_claim_v1",
            "size_v1",
            "standing_v1",
            "stillborn_v1",
            "stream_place_v1",
            "stream_position_v1",
            "stream_read_v1",
            "stream_send_v1",
            "stream_states_v1",
            "stream_touched_v1",
            "survey_v1",
            "take_endings_v1",
            "trials_v1",
            "turn_v1",
            "unblock_v1",
            "unfolded_v1",
            "wake_v1",
        ),
    ]
