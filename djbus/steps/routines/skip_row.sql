-- Before a dead job is redriven, move the cursor of its `each` past the row that it died at.
-- Gives that row's label, or null if the job is not dead or names no row.
-- `steps/backfill.py` describes the step's `detail`.
CREATE FUNCTION djbus_skip_row(p_job bigint) RETURNS text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    label text;
BEGIN
    PERFORM FROM djbus_deadjob d WHERE d.id = p_job FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE djbus_step s SET
        state = 'open', error_class = NULL, message = NULL, finished_at = NULL,
        detail = s.detail || jsonb_build_object(
            'cursor', s.detail -> 'row' -> 'cursor', 'row', NULL,
            'skipped', s.detail -> 'skipped' || (s.detail -> 'row' -> 'label')
        )
    WHERE s.job_id = p_job AND s.number = (
        SELECT o.number FROM djbus_step o
        WHERE o.job_id = p_job AND o.kind = 'each' AND o.state IN ('open', 'failed')
            AND o.detail -> 'row' <> 'null'
        ORDER BY o.number DESC LIMIT 1
    ) RETURNING s.detail -> 'skipped' ->> -1 INTO label;
    RETURN label;
END
$$;
