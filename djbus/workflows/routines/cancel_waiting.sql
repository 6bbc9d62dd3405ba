-- Cancel those of these jobs that are neither running nor locked. Its caller has pinned the plans.
CREATE FUNCTION djbus_cancel_waiting(p_ids bigint[], p_by text, p_cause text)
RETURNS SETOF djbus_followup_result LANGUAGE plpgsql AS $$
DECLARE
    ended record := djbus_finish_jobs(
        'cancelled', ARRAY(SELECT DISTINCT unnest(p_ids) ORDER BY 1), NULL, NULL, NULL, NULL,
        p_by, p_cause
    );
BEGIN
    RETURN QUERY
    SELECT 'cancelled', id, NULL, NULL::bigint, NULL::float8 FROM unnest(ended.ids) id
    UNION ALL
    SELECT 'freed', NULL, name, NULL, NULL FROM unnest(ended.freed) name
    UNION ALL
    SELECT 'again', NULL, NULL, NULL, 0 WHERE ended.has_followups;
END
$$;
