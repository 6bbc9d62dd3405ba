-- Make a running job depend on the children of its `call`, and give the rank of the first.
--
-- The rows rank after the job's own `dependencies`, which does not count them. So all that holds
-- for `after` holds for children: results are kept, a dead one blocks, and a dropped one cancels.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_await_children(p_job bigint, p_children jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    children bigint[] := ARRAY(SELECT jsonb_array_elements(p_children)::bigint);
    first_rank integer := coalesce((
        SELECT d.rank + 1 FROM djbus_dependency d WHERE d.job_id = p_job ORDER BY d.rank DESC LIMIT 1
    ), 0);
BEGIN
    -- A child may be an older job that holds the call's unique key, and be ending now.
    PERFORM djbus_lock_dependencies(children);
    INSERT INTO djbus_dependency (job_id, rank, needs)
    SELECT p_job, first_rank + c.number - 1, c.id FROM unnest(children) WITH ORDINALITY c (id, number);
    RETURN first_rank;
END
$$;
