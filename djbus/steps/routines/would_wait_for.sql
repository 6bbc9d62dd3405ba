-- Whether one of these children is their parent, or could start only after it has ended.
CREATE FUNCTION djbus_would_wait_for(p_parent bigint, p_children bigint[]) RETURNS boolean
LANGUAGE plpgsql STABLE {pinned} AS $$
DECLARE
    own_key text := (SELECT j.order_key FROM djbus_job j WHERE j.id = p_parent);
BEGIN
    RETURN p_parent = ANY (p_children) OR EXISTS (
        SELECT FROM djbus_dependency d WHERE d.needs = p_parent AND d.job_id = ANY (p_children)
    ) OR own_key IS NOT NULL AND EXISTS (
        -- `concat` keeps the planner from reading a whole partial index.
        SELECT FROM djbus_job j WHERE j.id = ANY (p_children) AND concat(j.order_key) = own_key
    );
END
$$;
