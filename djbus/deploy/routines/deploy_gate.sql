-- Look at the live processes, and give the number of the rollover if the gate is open for
-- `p_revision`.
-- The gate opens once all of them, a worker among them, have been on one revision for a lease.
-- That time starts again after a gap in the checks, in which any code may have run, and if another
-- revision came and went between two checks.
-- The gate's row stays locked, so hosts fire deploy entries one at a time.
CREATE FUNCTION djbus_deploy_gate(p_revision text) RETURNS integer
LANGUAGE plpgsql SET search_path = {schema} SET jit = off AS $$
DECLARE
    gate record;
    moment timestamptz := clock_timestamp();
    one_revision text;
    longest_lease interval;
    is_open boolean;
BEGIN
    INSERT INTO djbus_rollout (id, checked_at, uniform_since, rollovers)
    VALUES (1, moment, moment, 0) ON CONFLICT (id) DO NOTHING;
    SELECT checked_at, uniform, uniform_since, settled, rollovers INTO gate
    FROM djbus_rollout WHERE id = 1 FOR UPDATE;
    moment := clock_timestamp();

    SELECT max(p.lease), CASE
        WHEN count(DISTINCT p.revision) = 1 AND bool_or(p.role = 'worker' AND p.ready)
        THEN nullif(min(p.revision), '') END
    INTO longest_lease, one_revision
    FROM djbus_process p WHERE p.beat_at + p.lease > moment;

    IF one_revision IS DISTINCT FROM gate.uniform OR gate.checked_at < moment - longest_lease
        OR (SELECT r.at FROM djbus_release r ORDER BY r.id DESC LIMIT 1) > gate.uniform_since
    THEN
        gate.uniform_since := moment;
    END IF;
    is_open := one_revision IS NOT NULL AND gate.uniform_since <= moment - longest_lease;
    IF is_open AND one_revision IS DISTINCT FROM gate.settled THEN
        gate.settled := one_revision;
        gate.rollovers := gate.rollovers + 1;
        -- The new revision may have mended a failing entry, so it does not inherit the back-off.
        UPDATE djbus_deploytask SET failures = 0, error = '', retry_at = NULL WHERE failures > 0;
    END IF;

    UPDATE djbus_rollout SET
        checked_at = moment, uniform = one_revision, uniform_since = gate.uniform_since,
        settled = gate.settled, rollovers = gate.rollovers
    WHERE id = 1;
    RETURN CASE WHEN is_open AND one_revision = p_revision THEN gate.rollovers END;
END
$$;
