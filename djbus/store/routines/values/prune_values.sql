-- Delete at most `p_limit` values whose retention is over, with their parts. Gives how many it
-- dealt with. The retention of a value whose job is still kept starts again.
CREATE FUNCTION djbus_prune_values(p_keep float8, p_limit integer) RETURNS integer
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    keys text[] := ARRAY(
        SELECT v.key FROM djbus_storedvalue v
        WHERE v.kept_from <= moment - make_interval(secs => p_keep)
        ORDER BY v.kept_from LIMIT p_limit FOR UPDATE SKIP LOCKED
    );
    whole text;
BEGIN
    FOREACH whole IN ARRAY keys LOOP
        UPDATE djbus_storedvalue v SET kept_from = moment + interval '1 s'
        WHERE v.key = whole AND (
            EXISTS (SELECT FROM djbus_job j WHERE j.id = v.job_id)
            OR EXISTS (SELECT FROM djbus_deadjob d WHERE d.id = v.job_id)
            OR EXISTS (SELECT FROM djbus_finishedjob f WHERE f.id = v.job_id)
        );
        IF NOT FOUND THEN
            DELETE FROM djbus_storedvalue v WHERE v.key >= whole AND v.key < whole || E'\n';
        END IF;
    END LOOP;
    RETURN cardinality(keys);
END
$$;
