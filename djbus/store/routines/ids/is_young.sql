-- Whether a sequence has issued few numbers, as after a move that copied the tables but not the
-- sequences. Whoever is about to use such a one calls `restore_sequence` first.
-- It has no SET clause, so that the planner inlines it, and an enqueue reads no table for it.
CREATE FUNCTION djbus_is_young(p_sequence regclass) RETURNS boolean LANGUAGE sql AS $$
    SELECT coalesce(pg_catalog.pg_sequence_last_value(p_sequence), 0) < 1000
$$;
