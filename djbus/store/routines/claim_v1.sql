-- Claim up to `p_limit` jobs, and about `p_bytes` of payload, from stretches of the ready index
-- in the order given. Each claim raises the job's claim number, which fences all earlier ones.
--
-- The last row has no id. It gives in `claim` how many stretches ran dry, in `place` the newest
-- serial issued before the scan, in `enqueued_at` the time of the claim, and in `past` the paused
-- queues, which count as dry. It is missing if the process is not registered as alive: whatever
-- that claimed, a rescue would take away.
CREATE FUNCTION djbus_claim_v1(
    p_process text, p_registered boolean, p_limit integer, p_bytes bigint,
    p_queues text[], p_from bigint[], p_to bigint[]
) RETURNS TABLE (
    id bigint, claim integer, place bigint, task text, queue text, payload text, overrides text,
    labels text, attempts integer, max_attempts integer, crashes smallint,
    enqueued_at timestamptz, past text
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    newest bigint := pg_sequence_last_value('djbus_job_id_seq');
    paused text[] := djbus_paused_v1();
    dry integer := 0;
    locked integer;
    -- A row that is locked stays where it is, so it need not be looked up again.
    addresses tid[];
    bytes bigint;
BEGIN
    -- Lets `djbus_held_v1` wait for a claim that is still on its way to a commit.
    PERFORM pg_advisory_xact_lock(hashtext('djbus'), hashtext(p_process));
    IF p_registered AND NOT EXISTS (
        SELECT FROM djbus_process p WHERE p.id = p_process AND p.beat_at + p.lease > moment
    ) THEN
        RETURN;
    END IF;
    -- A claim that a server crash could undo would issue its claim number twice.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    FOR i IN 1 .. cardinality(p_queues) LOOP
        IF p_queues[i] = ANY (paused) THEN
            dry := i;
            CONTINUE;
        END IF;
        SELECT count(*), array_agg(c.ctid) FILTER (WHERE c.ahead < p_bytes), sum(c.size)
        INTO locked, addresses, bytes
        FROM (
            SELECT l.ctid, l.size, sum(l.size) OVER (ROWS UNBOUNDED PRECEDING) - l.size AS ahead
            FROM (
                SELECT j.ctid, octet_length(j.payload) AS size FROM djbus_job j
                WHERE j.state = 'ready' AND j.queue = p_queues[i]
                    AND j.position >= p_from[i] AND j.position < p_to[i]
                    AND (j.expires_at IS NULL OR j.expires_at > moment)
                ORDER BY j.position LIMIT p_limit FOR UPDATE SKIP LOCKED
            ) l
        ) c;

        IF locked > 0 THEN
            IF locked > 100 OR bytes > 32768 THEN
                -- A reply too large for the socket's buffer would keep these locks for as long as
                -- TCP tries to reach a host that has gone.
                SET LOCAL tcp_user_timeout = '60s';
            END IF;
            moment := clock_timestamp();
            RETURN QUERY
            UPDATE djbus_job j
            SET state = 'running', claim = j.claim + 1, process = p_process, claimed_at = moment
            WHERE j.ctid = ANY (addresses)
            RETURNING j.id, j.claim, j.position, j.task, j.queue, j.payload, j.overrides,
                j.labels::text, j.attempts, j.max_attempts, j.crashes, j.enqueued_at,
                CASE WHEN j.claim > 1 THEN json_build_array(
                    extract(epoch FROM j.started_at), j.redrives,
                    extract(epoch FROM moment - j.unknown_since), djbus_history_v1(j.id)
                )::text END;
            p_limit := p_limit - locked;
            p_bytes := p_bytes - bytes;
            EXIT WHEN p_limit = 0 OR p_bytes <= 0;
        END IF;
        dry := i;
    END LOOP;

    claim := dry;
    place := coalesce(newest, 0);
    enqueued_at := moment;
    past := to_json(nullif(paused, '{}'));
    RETURN NEXT;
END
$$;
