-- A breaker whose pause is over lets one trial job start. Of the jobs at `p_addresses` that such a
-- breaker covers, keep only the first, and record it as the trial. Gives the addresses that are
-- left.
-- If that job is then not claimed, the next claim picks another.
-- It waits for no lock: while another claim is picking, this one takes none of those jobs.
CREATE FUNCTION djbus_pick_breaker_probe(p_addresses tid[]) RETURNS tid[]
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    breaker record;
    covered tid[];
    first_id bigint;
BEGIN
    FOR breaker IN
        SELECT b.id, b.kind, b.name FROM djbus_breaker b WHERE b.open_until <= clock_timestamp()
    LOOP
        SELECT array_agg(j.ctid ORDER BY j.position), (array_agg(j.id ORDER BY j.position))[1]
        INTO covered, first_id FROM djbus_job j
        WHERE j.ctid = ANY (p_addresses)
            AND breaker.name = CASE breaker.kind WHEN 'task' THEN j.task ELSE j.queue END;
        CONTINUE WHEN covered IS NULL;

        -- The lock is a statement of its own, so that the next sees a trial that has just begun.
        PERFORM FROM djbus_breaker b WHERE b.id = breaker.id FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            UPDATE djbus_breaker b SET trial = first_id
            WHERE b.id = breaker.id AND NOT djbus_breaker_is_open(b.*);
        END IF;
        IF FOUND THEN
            covered := covered[2:];
        END IF;
        p_addresses := ARRAY(SELECT a FROM unnest(p_addresses) a WHERE a <> ALL (covered));
    END LOOP;
    RETURN p_addresses;
END
$$;
