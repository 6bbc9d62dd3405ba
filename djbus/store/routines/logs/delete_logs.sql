-- Delete the logs of those of these jobs that are gone. The lines of a chunk stay with their holder
-- until the last of its items has gone. A row that is locked is left to `sweep_logs`.
CREATE FUNCTION djbus_delete_logs(p_ids bigint[]) RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    holders bigint[];
BEGIN
    WITH deleted AS (
        DELETE FROM djbus_joblog l WHERE l.id = ANY (ARRAY(
            SELECT e.id FROM djbus_joblog e
            WHERE e.job_id = ANY (p_ids) AND NOT djbus_job_is_kept(e.job_id) AND NOT EXISTS (
                SELECT FROM djbus_joblog item
                WHERE item.holder = e.job_id AND item.holder_claim = e.claim OFFSET 0
            ) FOR UPDATE SKIP LOCKED
        )) RETURNING l.holder
    )
    SELECT array_agg(d.holder) INTO holders FROM deleted d WHERE d.holder IS NOT NULL;
    IF holders IS NOT NULL THEN
        PERFORM djbus_delete_logs(holders);
    END IF;
END
$$;
