-- Set when entries are first due, if they are still as `recurring_cursors` gave them. Unlike
-- `recurring_tick` it opens no subtransaction, since one transaction may make thousands.
CREATE FUNCTION djbus_recurring_set_due(p_aims jsonb) RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    aim record;
BEGIN
    FOR aim IN SELECT * FROM jsonb_to_recordset(p_aims) AS a (
        key text, definition jsonb, cursor timestamptz, next timestamptz
    ) LOOP
        PERFORM FROM djbus_recurringtask t
        WHERE t.key = aim.key AND t.cursor = aim.cursor AND t.definition = aim.definition
            AND t.due_at <= clock_timestamp() AND t.failures = 0
        FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            UPDATE djbus_recurringtask t SET due_at = aim.next - t.ahead WHERE t.key = aim.key;
        END IF;
    END LOOP;
END
$$;
