-- Cancel those of these jobs that wait and are not locked. Its caller has pinned the plans.
CREATE FUNCTION djbus_call_off_v1(p_ids bigint[], p_by text, p_cause text)
RETURNS SETOF djbus_sequel_v1 LANGUAGE plpgsql AS $$
DECLARE
    ended record := djbus_end_v1(
        'cancelled', ARRAY(SELECT DISTINCT unnest(p_ids) ORDER BY 1), NULL, NULL, NULL, NULL,
        p_by, p_cause
    );
BEGIN
    RETURN QUERY
    SELECT 'cancelled', id, NULL, NULL::bigint, NULL::float8 FROM unnest(ended.ids) id
    UNION ALL
    SELECT 'freed', NULL, name, NULL, NULL FROM unnest(ended.freed) name;
END
$$;
