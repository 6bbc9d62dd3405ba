-- Give the next dead jobs above this id the fingerprints that release 0.1.0 left out, as every
-- reader would otherwise make them anew. Gives the next `p_above`, or 0 if there were none.
CREATE FUNCTION djbus_fingerprint_dead(p_above bigint) RETURNS bigint
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    ids bigint[] := ARRAY(
        SELECT d.id FROM djbus_deadjob d WHERE d.id > p_above AND d.fingerprint IS NULL
        ORDER BY d.id LIMIT 2000 FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    UPDATE djbus_deadjob d SET fingerprint = djbus_message_fingerprint(d.message)
    WHERE d.id = ANY (ids);
    RETURN coalesce(ids[cardinality(ids)], 0);
END
$$;
