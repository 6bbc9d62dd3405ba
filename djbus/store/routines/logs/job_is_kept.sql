-- Whether the job is live, dead or in the history. The three are read in one snapshot, so a job
-- that is moving between them is found.
CREATE FUNCTION djbus_job_is_kept(p_id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN coalesce(
        (SELECT f.id FROM djbus_finishedjob f WHERE f.id = p_id),
        (SELECT j.id FROM djbus_job j WHERE j.id = p_id),
        (SELECT d.id FROM djbus_deadjob d WHERE d.id = p_id)
    ) IS NOT NULL;
END
$$;
