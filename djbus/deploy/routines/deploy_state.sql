-- The gate, the live processes and the state of each deploy entry, in one snapshot. `p_versions`
-- maps each key to its version, or to null for an entry that runs at every deploy.
-- An entry has succeeded if its run has, or a later run that an operator made for the same
-- occasion.
CREATE FUNCTION djbus_deploy_state(p_versions jsonb) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = {schema} SET jit = off AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    gate record;
BEGIN
    SELECT uniform, uniform_since, settled, rollovers INTO gate FROM djbus_rollout WHERE id = 1;
    RETURN json_build_object(
        'uniform', gate.uniform, 'uniform_for', extract(epoch FROM moment - gate.uniform_since),
        'settled', gate.settled, 'rollovers', coalesce(gate.rollovers, 0),
        'processes', ARRAY(
            SELECT json_build_array(
                p.role, p.host, p.pid, p.revision, p.ready, extract(epoch FROM p.lease)
            ) FROM djbus_process p WHERE p.beat_at + p.lease > moment ORDER BY p.started_at, p.id
        ),
        'entries', ARRAY(
            SELECT json_build_array(
                v.key, CASE WHEN t.disabled_at IS NOT NULL THEN t.disabled_by END,
                coalesce(t.error, ''), extract(epoch FROM t.retry_at - moment), r.id, own.job,
                CASE WHEN own.state = 'succeeded' OR EXISTS (
                    SELECT FROM djbus_deploy_standing(ARRAY(
                        SELECT later.id FROM djbus_deploytaskrun later
                        WHERE later.key = r.key AND later.occasion = r.occasion AND later.id > r.id
                    )) s WHERE s.state = 'succeeded'
                ) THEN 'succeeded' ELSE own.state END
            )
            FROM jsonb_each_text(p_versions) v (key, version)
            LEFT JOIN djbus_deploytask t ON t.key = v.key
            LEFT JOIN djbus_deploytaskrun r ON r.key = v.key AND r.by IS NULL
                AND r.occasion = coalesce('version ' || v.version, 'rollover ' || gate.rollovers)
            LEFT JOIN LATERAL djbus_deploy_standing(ARRAY[r.id]) own ON true
        )
    );
END
$$;
