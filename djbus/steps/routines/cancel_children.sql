-- Cancel the waiting children of a job that was dropped, and ask its running ones to stop. A job
-- that only held a call's unique key is no child. Those that are locked get a new `Wakeup`.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_cancel_children(p_parent bigint, p_children jsonb)
RETURNS SETOF djbus_followup_result LANGUAGE plpgsql AS $$
DECLARE
    children bigint[] := ARRAY(
        SELECT j.id FROM djbus_job j
        WHERE j.id = ANY (ARRAY(SELECT jsonb_array_elements(p_children)::bigint))
            AND j.facts -> 'parent' = to_jsonb(p_parent) AND j.cancelled_by IS NULL
    );
    locked bigint[] := ARRAY(
        SELECT j.id FROM djbus_job j WHERE j.id = ANY (children) FOR UPDATE SKIP LOCKED
    );
BEGIN
    IF locked <> '{}' THEN
        UPDATE djbus_job j SET cancelled_by = '' WHERE j.id = ANY (locked) AND concat(j.process) <> '';
        RETURN QUERY SELECT * FROM djbus_cancel_waiting(locked, NULL, 'parent');
    END IF;
    IF cardinality(locked) < cardinality(children) THEN
        INSERT INTO djbus_wakeup (job_id, children) VALUES (p_parent, to_jsonb(children));
        RETURN NEXT ('again', NULL, NULL, NULL, 0.05)::djbus_followup_result;
    END IF;
END
$$;
