-- Copy onto each run how its job ended, and delete the runs of rollovers that are long past.
-- Of a run's continuations that have succeeded, only the last is kept.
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
        DELETE FROM djbus_deploytaskrun c WHERE c.occasion LIKE 'continuation of %' AND (
            c.outcome = 'succeeded' AND EXISTS (
                SELECT FROM djbus_deploytaskrun later
                WHERE later.key = c.key AND later.occasion = c.occasion
                    AND later.outcome = 'succeeded' AND later.finished_at > c.finished_at
            ) OR NOT EXISTS (
                SELECT FROM djbus_deploytaskrun r
                WHERE r.key = c.key AND c.occasion = 'continuation of ' || r.job_id
            )
        );
    END IF;
END
$$;
