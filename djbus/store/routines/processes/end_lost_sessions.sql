-- End each task session of a process that was written off, if another session waits for it or its
-- transaction has stood still for `p_patience` seconds. Gives those, and the open transactions of
-- silent processes that are spared for now. An idle session that holds nobody up is left alone.
CREATE FUNCTION djbus_end_lost_sessions(p_prefix text, p_patience float8)
RETURNS TABLE (backend integer, was_ended boolean) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    blockers integer[];
    lost record;
BEGIN
    FOR lost IN
        SELECT a.pid, a.xact_start, a.state_change, p.id IS NULL AS is_written_off
        FROM pg_stat_activity a
        LEFT JOIN djbus_process p
            ON a.application_name = p_prefix || substr(p.id, strpos(p.id, ':') + 1)
        WHERE a.datname = current_database() AND starts_with(a.application_name, p_prefix)
            AND a.backend_type = 'client backend' AND pg_has_role(a.usesysid, 'USAGE')
            AND (p.id IS NULL OR p.beat_at + p.lease < moment)
    LOOP
        blockers := coalesce(blockers, ARRAY(
            SELECT unnest(pg_blocking_pids(l.pid)) FROM pg_locks l WHERE NOT l.granted
        ));
        backend := lost.pid;
        was_ended := lost.is_written_off AND (
            lost.pid = ANY (blockers) OR lost.xact_start IS NOT NULL
                AND lost.state_change < moment - make_interval(secs => p_patience)
        );
        IF was_ended THEN
            was_ended := pg_terminate_backend(lost.pid);
        END IF;
        IF was_ended OR lost.xact_start IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;
