-- Record how a relay's step went. The events that it deleted from the outbox begin their retention
-- after `p_grace` seconds. If it found the outbox empty, so do the events of any relay that crashed
-- before calling this.
CREATE FUNCTION djbus_record_relay(p_alias text, p_event_ids text[], p_error text, p_grace float8)
RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    INSERT INTO djbus_relay AS r (alias, looked_at, moved_at, error)
    VALUES (p_alias, moment, CASE WHEN p_event_ids <> '{}' THEN moment END, p_error)
    ON CONFLICT (alias) DO UPDATE SET
        looked_at = moment, moved_at = coalesce(excluded.moved_at, r.moved_at), error = p_error;
    UPDATE djbus_publishedevent e SET kept_from = moment + make_interval(secs => p_grace)
    WHERE e.event_id = ANY (p_event_ids) AND e.kept_from IS NULL;
    IF p_event_ids = '{}' AND p_error = '' THEN
        UPDATE djbus_publishedevent e SET kept_from = moment + make_interval(secs => p_grace)
        WHERE e.kept_from IS NULL AND e.outbox = p_alias
            AND e.published_at < moment - interval '1 min';
    END IF;
END
$$;
