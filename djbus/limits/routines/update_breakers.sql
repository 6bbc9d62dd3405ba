-- Count ended attempts towards the breakers of their tasks or queues, and give a row for each
-- breaker that opens or closes. While one is open only its trial job counts, as the others began
-- earlier.
-- `p_attempts` is sorted by name, so two calls cannot deadlock.
-- A task or queue with no failures has no row, and its successes write none.
CREATE FUNCTION djbus_update_breakers(
    p_kind text, p_failures integer, p_pause float8, p_max_pause float8, p_attempts jsonb
) RETURNS TABLE (subject text, pause float8, in_a_row integer) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    attempts record;
    breaker record;
    as_read record;
BEGIN
    FOR attempts IN
        SELECT * FROM jsonb_to_recordset(p_attempts)
            AS r (name text, jobs bigint[], failed boolean[])
    LOOP
        IF true = ANY (attempts.failed) THEN
            INSERT INTO djbus_breaker AS b (kind, name, failures, trips)
            VALUES (p_kind, attempts.name, 0, 0)
            ON CONFLICT (kind, name) DO UPDATE SET trips = b.trips WHERE false;
        END IF;
        SELECT b.id, b.failures, b.trips, b.trial, b.opened_at, b.open_until INTO breaker
        FROM djbus_breaker b WHERE b.kind = p_kind AND b.name = attempts.name FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        as_read := breaker;
        subject := attempts.name;

        FOR i IN 1 .. cardinality(attempts.jobs) LOOP
            CONTINUE WHEN breaker.open_until IS NOT NULL
                AND attempts.jobs[i] IS DISTINCT FROM breaker.trial;
            breaker.failures := CASE WHEN attempts.failed[i] THEN breaker.failures + 1 ELSE 0 END;
            in_a_row := breaker.failures;
            breaker.trial := NULL;
            IF breaker.failures >= p_failures
                OR (attempts.failed[i] AND breaker.open_until IS NOT NULL) THEN
                pause := least(p_pause * 2 ^ least(breaker.trips, 60), p_max_pause);
                breaker.trips := breaker.trips + 1;
                breaker.opened_at := coalesce(breaker.opened_at, clock_timestamp());
                breaker.open_until := clock_timestamp() + make_interval(secs => pause);
                RETURN NEXT;
            ELSIF breaker.open_until IS NOT NULL THEN
                pause := NULL;
                breaker.trips := 0;
                breaker.opened_at := NULL;
                breaker.open_until := NULL;
                RETURN NEXT;
            END IF;
        END LOOP;

        IF breaker.failures = 0 THEN
            DELETE FROM djbus_breaker b WHERE b.id = breaker.id;
        ELSIF breaker IS DISTINCT FROM as_read THEN
            UPDATE djbus_breaker b SET
                failures = breaker.failures, trips = breaker.trips, trial = breaker.trial,
                opened_at = breaker.opened_at, open_until = breaker.open_until
            WHERE b.id = breaker.id;
        END IF;
    END LOOP;
END
$$;
