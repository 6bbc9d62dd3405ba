-- Count ended attempts towards the breakers of their tasks or queues, and give each breaker that
-- opens or closes. While one is open, only its trial job counts: the others began before it did.
-- `p_runs` is sorted by name. A subject with no failures has no row, and its successes write none.
CREATE FUNCTION djbus_update_breakers(
    p_kind text, p_failures integer, p_pause float8, p_max_pause float8, p_runs jsonb
) RETURNS TABLE (subject text, pause float8, in_a_row integer) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    run record;
    b djbus_breaker;
    was djbus_breaker;
BEGIN
    FOR run IN
        SELECT * FROM jsonb_to_recordset(p_runs) AS r (name text, jobs bigint[], failed boolean[])
    LOOP
        IF true = ANY (run.failed) THEN
            INSERT INTO djbus_breaker AS x (kind, name, failures, trips)
            VALUES (p_kind, run.name, 0, 0)
            ON CONFLICT (kind, name) DO UPDATE SET trips = x.trips WHERE false;
        END IF;
        SELECT * INTO b FROM djbus_breaker x WHERE x.kind = p_kind AND x.name = run.name FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        was := b;
        subject := run.name;

        FOR i IN 1 .. cardinality(run.jobs) LOOP
            CONTINUE WHEN b.open_until IS NOT NULL AND run.jobs[i] IS DISTINCT FROM b.trial;
            b.failures := CASE WHEN run.failed[i] THEN b.failures + 1 ELSE 0 END;
            in_a_row := b.failures;
            b.trial := NULL;
            IF b.failures >= p_failures OR (run.failed[i] AND b.open_until IS NOT NULL) THEN
                pause := least(p_pause * 2 ^ least(b.trips, 60), p_max_pause);
                b.trips := b.trips + 1;
                b.opened_at := coalesce(b.opened_at, clock_timestamp());
                b.open_until := clock_timestamp() + make_interval(secs => pause);
                RETURN NEXT;
            ELSIF b.open_until IS NOT NULL THEN
                pause := NULL;
                b.trips := 0;
                b.opened_at := NULL;
                b.open_until := NULL;
                RETURN NEXT;
            END IF;
        END LOOP;

        IF b.failures = 0 THEN
            DELETE FROM djbus_breaker x WHERE x.id = b.id;
        ELSIF b IS DISTINCT FROM was THEN
            UPDATE djbus_breaker x SET
                failures = b.failures, trips = b.trips, trial = b.trial, opened_at = b.opened_at,
                open_until = b.open_until
            WHERE x.id = b.id;
        END IF;
    END LOOP;
END
$$;
