-- Delete an entry with its runs. An entry of the settings is deleted only if `p_retired`.
-- Gives "removed", "declared" if it is of the settings and stays, or null if there is no such
-- entry.
CREATE FUNCTION djbus_recurring_remove(p_key text, p_retired boolean) RETURNS text
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    DELETE FROM djbus_recurringtask t WHERE t.key = p_key AND (t.digest IS NOT NULL) = p_retired;
    IF NOT FOUND THEN
        RETURN (SELECT 'declared' FROM djbus_recurringtask t WHERE t.key = p_key);
    END IF;
    DELETE FROM djbus_recurringtaskrun r WHERE r.key = p_key;
    RETURN 'removed';
END
$$;
