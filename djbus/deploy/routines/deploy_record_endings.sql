-- Copy onto each run how its job ended, and delete the runs of rollovers that are long past.
CREATE FUNCTION djbus_deploy_record_endings() RETURNS void
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
BEGIN
    UPDATE djbus_deploytaskrun r
    SET outcome = e.outcome, started_at = e.started_at, finished_at = e.finished_at
    FROM djbus_take_endings('deploy') e WHERE r.job_id = e.job_id;
    IF FOUND THEN
        DELETE FROM djbus_deploytaskrun r
        WHERE r.at < clock_timestamp() - interval '90 days' AND r.occasion LIKE 'rollover %'
            AND r.occasion <> (SELECT 'rollover ' || gate.rollovers FROM djbus_rollout gate);
    END IF;
END
$$;
