-- The key, definition and cursor of those of these entries that are due and are not failing.
CREATE FUNCTION djbus_recurring_cursors(p_keys text[])
RETURNS TABLE (name text, body text, done_to bigint) LANGUAGE plpgsql {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT t.key COLLATE "default", t.definition::text,
        (extract(epoch FROM t.cursor) * 1000000)::bigint
    FROM djbus_recurringtask t
    WHERE t.key = ANY (p_keys) AND t.due_at <= clock_timestamp() AND t.failures = 0;
END
$$;
