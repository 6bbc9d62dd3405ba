-- Cancel the waiting children of a job that was dropped, discard its dead ones, and ask its running
-- ones to stop. A job that only held a call's unique key is no child. Those that are locked, or
-- that die or are redriven meanwhile, get a new `Wakeup`.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_cancel_children(p_parent bigint, p_children jsonb)
RETURNS SETOF djbus_followup_result LANGUAGE plpgsql AS $$
DECLARE
    called bigint[] := ARRAY(SELECT jsonb_array_elements(p_children)::bigint);
    -- One statement reads both tables, so that it misses no child that moves between them.
    children bigint[] := ARRAY(
        SELECT j.id FROM djbus_job j WHERE j.id = ANY (called)
            AND j.facts -> 'parent' = to_jsonb(p_parent) AND j.cancelled_by IS NULL
        UNION ALL
        SELECT d.id FROM djbus_deadjob d WHERE d.id = ANY (called)
            AND d.facts -> 'parent' = to_jsonb(p_parent)
    );
    locked bigint[] := ARRAY(
        SELECT j.id FROM djbus_job j WHERE j.id = ANY (children) FOR UPDATE SKIP LOCKED
    );
    dead bigint[] := ARRAY(
        SELECT d.id FROM djbus_deadjob d WHERE d.id = ANY (children) FOR UPDATE SKIP LOCKED
    );
    ended record;
BEGIN
    IF dead <> '{}' THEN
        ended := djbus_drop_jobs('discarded', dead, true, false, false, NULL, 'parent');
        RETURN QUERY
        SELECT 'discarded', id, NULL, NULL::bigint, NULL::float8 FROM unnest(ended.ids) id
        UNION ALL
        SELECT 'freed', NULL, name, NULL, NULL FROM unnest(ended.freed) name
        UNION ALL
        SELECT 'again', NULL, NULL, NULL, 0 WHERE ended.has_followups;
    END IF;
    IF locked <> '{}' THEN
        UPDATE djbus_job j SET cancelled_by = '' WHERE j.id = ANY (locked) AND concat(j.process) <> '';
        RETURN QUERY SELECT * FROM djbus_cancel_waiting(locked, NULL, 'parent');
    END IF;
    IF cardinality(locked) + cardinality(dead) < cardinality(children) THEN
        INSERT INTO djbus_wakeup (job_id, children) VALUES (p_parent, to_jsonb(children));
        RETURN NEXT ('again', NULL, NULL, NULL, 0.05)::djbus_followup_result;
    END IF;
END
$$;
