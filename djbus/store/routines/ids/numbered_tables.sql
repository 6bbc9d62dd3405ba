-- The tables of djbus's whose ids come from a sequence. They are listed, and not looked up by their
-- prefix, because another app's table can have that too.
CREATE FUNCTION djbus_numbered_tables() RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    VALUES ('djbus_activity'), ('djbus_batchchange'), ('djbus_breaker'), ('djbus_deploytaskrun'),
        ('djbus_ending'), ('djbus_failedevent'), ('djbus_followup'), ('djbus_job'),
        ('djbus_joblog'),
        ('djbus_outboxevent'), ('djbus_publishedevent'), ('djbus_recurringtaskrun'),
        ('djbus_release'), ('djbus_rollup'), ('djbus_series'), ('djbus_streammessage'),
        ('djbus_tally'), ('djbus_total'), ('djbus_wakeup')
$$;
