-- Note how a relay's step went. The events that it deleted from the outbox start to grow old after
-- `p_grace`. If it found the outbox empty, so do those of a relay that crashed before saying so.
CREATE FUNCTION djbus_record_relay(p_alias text, p_event_ids text[], p_fault text, p_grace float8)
RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    INSERT INTO djbus_relay AS r (alias, looked_at, moved_at, error)
    VALUES (p_alias, moment, CASE WHEN p_event_ids <> '{}' THEN moment END, p_fault)
    ON CONFLICT (alias) DO UPDATE SET
        looked_at = moment, moved_at = coalesce(excluded.moved_at, r.moved_at), error = p_fault;
    UPDATE djbus_publishedevent e SET kept_from = moment + make_interval(secs => p_grace)
    WHERE e.event_id = ANY (p_event_ids) AND e.kept_from IS NULL;
    IF p_event_ids = '{}' AND p_fault = '' THEN
        UPDATE djbus_publishedevent e SET kept_from = moment + make_interval(secs => p_grace)
        WHERE e.kept_from IS NULL AND e.outbox = p_alias
            AND e.published_at < moment - interval '1 min';
    END IF;
END
$$;
