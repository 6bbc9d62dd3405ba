-- When the last `runbus` of the newest revision has gone and others run on, as after a canary, mark
-- the return to their revision. The lock keeps two hosts from marking it twice.
CREATE FUNCTION djbus_mark_return() RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    newest text;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('djbus releases'), 0) THEN
        RETURN;
    END IF;
    SELECT r.revision INTO newest FROM djbus_release r ORDER BY r.id DESC LIMIT 1;
    IF newest IS NULL OR EXISTS (
        SELECT FROM djbus_process p WHERE p.role = 'supervisor' AND p.revision = newest
    ) THEN
        RETURN;
    END IF;
    INSERT INTO djbus_release (at, revision, withdrawn)
    SELECT clock_timestamp(), p.revision, newest FROM djbus_process p
    WHERE p.role = 'supervisor' AND p.revision <> '' AND NOT p.draining
        AND p.beat_at + p.lease > clock_timestamp()
    ORDER BY p.started_at DESC LIMIT 1;
END
$$;
