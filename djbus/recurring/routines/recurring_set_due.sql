-- Set when entries are first due, if they are still as `recurring_cursors` gave them. Unlike
-- `recurring_tick` it opens no subtransaction, since one transaction may make thousands.
CREATE FUNCTION djbus_recurring_set_due(p_entries jsonb) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    entry record;
BEGIN
    FOR entry IN SELECT * FROM jsonb_to_recordset(p_entries) AS a (
        key text, definition jsonb, cursor timestamptz, next timestamptz
    ) LOOP
        PERFORM FROM djbus_recurringtask t
        WHERE t.key = entry.key AND t.cursor = entry.cursor AND t.definition = entry.definition
            AND t.due_at <= clock_timestamp() AND t.failures = 0
        FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            UPDATE djbus_recurringtask t SET due_at = entry.next - t.ahead WHERE t.key = entry.key;
        END IF;
    END LOOP;
END
$$;
