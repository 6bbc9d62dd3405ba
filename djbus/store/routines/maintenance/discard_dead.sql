-- Discard up to `p_limit` jobs that have been dead for `p_keep` seconds, as an operator would.
CREATE FUNCTION djbus_discard_dead(
    p_keep float8, p_limit integer, OUT ids bigint[], OUT freed text[], OUT has_followups boolean
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    oldest timestamptz := clock_timestamp() - make_interval(secs => p_keep);
BEGIN
    has_followups := false;
    ids := ARRAY(
        SELECT d.id FROM djbus_deadjob d WHERE d.finished_at <= oldest
        ORDER BY d.finished_at LIMIT p_limit FOR UPDATE SKIP LOCKED
    );
    IF ids <> '{}' THEN
        SELECT d.ids, d.freed, d.has_followups INTO ids, freed, has_followups
        FROM djbus_drop_jobs('discarded', ids, true, false, false, 'KEEP_DEAD') d;
    END IF;
END
$$;
