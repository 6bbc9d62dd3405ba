-- If all the children of a call have succeeded, give their results as one JSON list, and end the
-- parent's dependency on them. `p_detail` is that of the call's step.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_collect_children(
    p_job bigint, p_detail jsonb, OUT have_succeeded boolean, OUT results text
) LANGUAGE plpgsql AS $$
DECLARE
    children bigint[] := ARRAY(SELECT jsonb_array_elements(p_detail -> 'children')::bigint);
    first_rank integer := p_detail -> 'first_rank';
BEGIN
    have_succeeded := NOT EXISTS (
        SELECT FROM unnest(children) c (id), djbus_dependency_state(c.id) f
        WHERE f.state <> 'succeeded'
    );
    IF NOT have_succeeded THEN
        RETURN;
    END IF;
    results := '[' || array_to_string(ARRAY(
        SELECT (SELECT f.result FROM djbus_finishedjob f WHERE f.id = c.id) FROM unnest(children) c (id)
    ), ',', 'null') || ']';
    DELETE FROM djbus_dependency d
    WHERE d.job_id = p_job AND d.rank >= first_rank AND d.rank < first_rank + cardinality(children);
END
$$;
