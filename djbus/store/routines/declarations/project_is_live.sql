-- Whether the project of a declaration has a live `runbus`, so that omitting it means removing it.
-- A name of the form 'module#apps' can change by half in a deploy, and release 0.1.0 recorded none.
-- Projects have separate queues, so the declaration then belongs to whoever serves its queue, or
-- every queue if it has none.
CREATE FUNCTION djbus_project_is_live(p_project text, p_definition jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    live text[] := ARRAY(
        SELECT m.project FROM djbus_manifest m WHERE m.live_until > clock_timestamp()
    );
    its_queue text := coalesce(p_definition ->> 'queue_name', p_definition #>> '{call,queue_name}');
BEGIN
    IF p_project = ANY (live) THEN
        RETURN true;
    END IF;
    IF p_project IS NOT NULL AND NOT EXISTS (
        SELECT FROM unnest(live) other (name)
        WHERE string_to_array(other.name, '#') && string_to_array(p_project, '#')
    ) THEN
        RETURN false;
    END IF;
    -- An entry that names no queue uses its task's, which only the task's past jobs can tell.
    IF its_queue IS NULL AND p_definition ? 'call' THEN
        its_queue := coalesce((
            SELECT r.queue FROM djbus_rollup r WHERE r.task = p_definition #>> '{call,task}'
            ORDER BY r.id DESC LIMIT 1
        ), CASE WHEN p_project IS NULL THEN 'default' END);
    END IF;
    RETURN EXISTS (
        SELECT FROM djbus_process p, jsonb_array_elements_text(p.queues) served (pattern)
        WHERE p.role = 'worker' AND p.beat_at + p.lease > clock_timestamp()
            AND coalesce(trim(its_queue), '')
                LIKE replace(regexp_replace(served.pattern, '[\\%_]', '\\\&', 'g'), '*', '%')
    );
END
$$;
