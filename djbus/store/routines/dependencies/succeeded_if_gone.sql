-- Of these jobs with `keep=0`, give those that can lack a row only because they have succeeded.
-- Each is [id, time of its enqueue], and then what `uncommitted_writer` gave, if anything.
-- - A job that was cancelled, discarded or expired keeps its row for `p_keep` seconds.
-- - Its row must have been committed where the caller can see it, or be the caller's own.
CREATE FUNCTION djbus_succeeded_if_gone(p_jobs json, p_keep float8) RETURNS SETOF bigint
LANGUAGE plpgsql {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT (n.job ->> 0)::bigint FROM json_array_elements(p_jobs) n (job)
    WHERE (n.job ->> 1)::float8 + p_keep > date_part('epoch', clock_timestamp())
        AND CASE
            WHEN n.job ->> 2 IS NULL THEN current_setting('transaction_isolation') = 'read committed'
                OR (n.job ->> 1)::float8 < date_part('epoch', transaction_timestamp())
            WHEN (n.job ->> 2)::xid8 = pg_current_xact_id_if_assigned()
                THEN pg_xact_status((n.job ->> 3)::xid8) = 'in progress'
            WHEN pg_visible_in_snapshot((n.job ->> 2)::xid8, pg_current_snapshot())
                THEN pg_xact_status((n.job ->> 3)::xid8) = 'committed'
        END;
END
$$;
