-- Whether the project of a declaration has a live `runbus`, so that omitting it means removing it.
-- Release 0.1.0 recorded no project. Projects have separate queues, so such a declaration counts as
-- belonging to whoever serves its queue, or every queue if it names none.
CREATE FUNCTION djbus_project_is_live(p_project text, p_queue text) RETURNS boolean
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
BEGIN
    IF p_project IS NOT NULL THEN
        RETURN EXISTS (
            SELECT FROM djbus_manifest m
            WHERE m.project = p_project AND m.live_until > clock_timestamp()
        );
    END IF;
    RETURN EXISTS (
        SELECT FROM djbus_process p, jsonb_array_elements_text(p.queues) served (pattern)
        WHERE p.role = 'worker' AND p.beat_at + p.lease > clock_timestamp()
            AND coalesce(trim(p_queue), '')
                LIKE replace(regexp_replace(served.pattern, '[\\%_]', '\\\&', 'g'), '*', '%')
    );
END
$$;
