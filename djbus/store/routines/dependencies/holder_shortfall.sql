-- How the holder of a unique key falls short of a call that it stands in for. `other_batch` is its
-- batch, if `p_batch` does not count that one's members. `not_awaited` is a job of `p_after` that it
-- may start before, or did.
CREATE FUNCTION djbus_holder_shortfall(
    p_holder bigint, p_batch bigint, p_after bigint[], OUT other_batch bigint, OUT not_awaited bigint
) LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    its_batch bigint;
    is_waiting boolean;
BEGIN
    SELECT j.batch, j.process IS NULL INTO its_batch, is_waiting
    FROM djbus_job j WHERE j.id = p_holder;
    SELECT b.id INTO other_batch FROM djbus_batch b
    WHERE b.id = its_batch AND NOT b.lineage @> to_jsonb(p_batch);

    SELECT min(n.id) INTO not_awaited FROM (
        SELECT unnest(p_after)
        EXCEPT SELECT d.needs FROM djbus_dependency d WHERE d.job_id = p_holder
    ) n (id), djbus_dependency_state(n.id) f
    WHERE f.state <> 'succeeded' OR is_waiting IS NOT TRUE;
END
$$;
