-- Wake the listeners. NOTIFY takes a database-wide lock at commit, so this goes in a transaction
-- of its own, after the one that made the work.
CREATE FUNCTION djbus_notify(p_payload text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_notify('djbus', p_payload);
END
$$;
