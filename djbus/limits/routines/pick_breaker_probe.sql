-- Of the jobs at `p_addresses`, leave out all that a breaker on trial covers but the first, and
-- name that one as its trial. If it is then not claimed, the next claim names another.
-- It waits for no lock: where another claim is choosing, this one takes none of those jobs.
CREATE FUNCTION djbus_pick_breaker_probe(p_addresses tid[]) RETURNS tid[] LANGUAGE plpgsql {pinned} AS $$
DECLARE
    b djbus_breaker;
    covered tid[];
    first bigint;
BEGIN
    FOR b IN SELECT * FROM djbus_breaker WHERE open_until <= clock_timestamp() LOOP
        SELECT array_agg(j.ctid ORDER BY j.position), (array_agg(j.id ORDER BY j.position))[1]
        INTO covered, first FROM djbus_job j
        WHERE j.ctid = ANY (p_addresses)
            AND b.name = CASE b.kind WHEN 'task' THEN j.task ELSE j.queue END;
        CONTINUE WHEN covered IS NULL;

        SELECT * INTO b FROM djbus_breaker x WHERE x.id = b.id FOR UPDATE SKIP LOCKED;
        IF FOUND AND NOT djbus_breaker_is_open(b) THEN
            UPDATE djbus_breaker x SET trial = first WHERE x.id = b.id;
            covered := covered[2:];
        END IF;
        p_addresses := ARRAY(SELECT a FROM unnest(p_addresses) a WHERE a <> ALL (covered));
    END LOOP;
    RETURN p_addresses;
END
$$;
