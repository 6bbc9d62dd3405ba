-- Record since when each table has had enough dead rows to trigger autovacuum. A vacuum of the
-- table starts that time anew.
CREATE FUNCTION djbus_track_vacuum_lag() RETURNS void
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    owed text[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus vacuum'), 0) THEN
        RETURN;
    END IF;
    owed := ARRAY(
        SELECT c.relname FROM pg_class c, LATERAL (
            SELECT jsonb_object_agg(o.option_name, o.option_value) AS own
            FROM pg_options_to_table(c.reloptions) o
        ) options
        WHERE c.relname LIKE 'djbus\_%' AND c.relkind = 'r'
            AND c.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'djbus_job'::regclass)
            AND pg_stat_get_dead_tuples(c.oid) > coalesce(
                options.own ->> 'autovacuum_vacuum_threshold',
                current_setting('autovacuum_vacuum_threshold')
            )::float8 + greatest(c.reltuples, 0) * coalesce(
                options.own ->> 'autovacuum_vacuum_scale_factor',
                current_setting('autovacuum_vacuum_scale_factor')
            )::float8
    );
    DELETE FROM djbus_vacuumdebt d WHERE d.name <> ALL (owed) OR d.since < greatest(
        pg_stat_get_last_vacuum_time(to_regclass(quote_ident(d.name))),
        pg_stat_get_last_autovacuum_time(to_regclass(quote_ident(d.name)))
    );
    INSERT INTO djbus_vacuumdebt (name, since) SELECT unnest(owed), clock_timestamp()
    ON CONFLICT (name) DO NOTHING;
END
$$;
