-- Called before jobs are enqueued after these. Gives the ids that do not exist, and whether all the
-- others have succeeded. No other transaction can see the new dependants yet, so this keeps the
-- results until the caller commits:
-- - A job that is finished is locked against `prune_jobs`.
-- - A job that finishes meanwhile is spared by `prune_jobs`, which reads from the advisory lock the
--   minute in which this transaction began.
-- - A job that would keep no result is locked, so that it cannot end.
CREATE FUNCTION djbus_lock_dependencies(p_ids bigint[], OUT unknown bigint[], OUT are_met boolean)
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    dropped bigint[];
BEGIN
    PERFORM pg_advisory_xact_lock_shared(
        hashtext('djbus results'), (date_part('epoch', transaction_timestamp()) / 60 - 1)::integer
    );
    PERFORM FROM djbus_job j WHERE j.id = ANY (p_ids) AND j.keep = interval '0' FOR KEY SHARE;
    PERFORM FROM djbus_finishedjob f WHERE f.id = ANY (p_ids) FOR KEY SHARE;

    SELECT coalesce(array_agg(s.id) FILTER (WHERE s.state IS NULL), '{}'),
        coalesce(bool_and(s.state = 'succeeded'), true),
        array_agg(s.id) FILTER (WHERE s.state NOT IN ('succeeded', 'open'))
    INTO unknown, are_met, dropped FROM (
        SELECT n.id, coalesce(
            (SELECT 'open' FROM djbus_job j WHERE j.id = n.id),
            (SELECT f.outcome FROM djbus_finishedjob f WHERE f.id = n.id),
            (SELECT 'open' FROM djbus_deadjob d WHERE d.id = n.id)
        ) AS state FROM unnest(p_ids) n (id) OFFSET 0
    ) s;
    INSERT INTO djbus_followup (job_id, cancel_above) SELECT unnest(dropped), 0;
END
$$;
