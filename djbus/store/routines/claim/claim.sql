-- Claim up to `p_limit` jobs, and about `p_bytes` of payload, from stretches of the ready index
-- in the order given. Each claim raises the job's claim number, which fences all earlier ones.
--
-- It looks at up to `p_scan` jobs. If any has limits, or keys were freed, `admit` chooses.
--
-- After the jobs comes one row that has only a `summary`. There is no row at all if the process is
-- not registered as alive, since a rescue would take away whatever it claimed.
CREATE FUNCTION djbus_claim(
    p_process text, p_registered boolean, p_limit integer, p_bytes bigint,
    p_queues text[], p_from bigint[], p_to bigint[],
    p_scan integer, p_idle integer, p_freed text[], p_served text[]
) RETURNS TABLE (
    id bigint, claim integer, place bigint, task text, queue text, payload text, overrides text,
    facts text, labels text, attempts integer, max_attempts integer, crashes smallint,
    enqueued_at timestamptz, past text, keys text, batch bigint, dependencies integer,
    summary json
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    newest bigint := pg_sequence_last_value('djbus_job_id_seq');
    paused text[] := djbus_paused_queues();
    paused_tasks text[] := djbus_paused_tasks();
    needs_admitting boolean := p_freed <> '{}' OR p_scan > p_limit;
    dry integer := 0;
    onward bigint;
    stretch record;
    -- A row that is locked stays where it is, so it need not be looked up again.
    addresses tid[] := '{}';
    bytes bigint := 0;
    ids bigint[];
    slots integer[];
    news json;
BEGIN
    -- Lets `djbus_jobs_of_process` wait for a claim that is still on its way to a commit.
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
        SELECT count(*) AS jobs, array_agg(c.ctid) AS addresses, sum(c.size) AS bytes,
            max(c.position) AS last, bool_or(c.is_limited) AS has_limits
        INTO stretch
        FROM (
            SELECT l.*, sum(l.size) OVER (ROWS UNBOUNDED PRECEDING) - l.size AS ahead
            FROM (
                SELECT j.ctid, j.position,
                    CASE WHEN j.payload <> '' THEN octet_length(j.payload) ELSE (
                        SELECT octet_length(e.payload) + octet_length(e.headers)
                        FROM djbus_publishedevent e WHERE e.id = j.event
                    ) END AS size,
                    j.limits - 'unique' <> '{}' OR j.task = ANY (paused_tasks) AS is_limited
                FROM djbus_job j
                WHERE j.state = 'ready' AND j.queue = p_queues[i]
                    AND j.position >= p_from[i] AND j.position < p_to[i]
                    AND (j.expires_at IS NULL OR j.expires_at > moment)
                ORDER BY j.position LIMIT p_scan FOR UPDATE SKIP LOCKED
            ) l
        ) c WHERE c.ahead < p_bytes - bytes;

        IF stretch.jobs > 0 THEN
            addresses := addresses || stretch.addresses;
            needs_admitting := needs_admitting OR stretch.has_limits IS TRUE;
            p_scan := p_scan - stretch.jobs;
            bytes := bytes + stretch.bytes;
            IF p_scan = 0 OR bytes >= p_bytes THEN
                onward := stretch.last + 1;
                EXIT;
            END IF;
        END IF;
        dry := i;
    END LOOP;

    p_served := p_served || p_queues;
    -- Not `moment`: a pause may have ended since, and before `paused_queues` was read.
    IF EXISTS (SELECT FROM djbus_breaker b WHERE b.open_until <= (SELECT clock_timestamp())) THEN
        addresses := djbus_pick_breaker_probe(addresses);
        -- A waiter must come by way of the ready index, where its breaker can choose.
        p_served := '{}';
    END IF;
    IF addresses = '{}' AND paused_tasks = '{}' AND cardinality(p_freed) = 1
        AND starts_with(p_freed[1], 'order:')
    THEN
        addresses := djbus_next_in_order(p_freed[1], p_served, paused);
        needs_admitting := addresses = '{}';
    END IF;
    IF needs_admitting THEN
        SELECT a.* INTO ids, addresses, slots, news FROM djbus_admit(
            addresses, p_freed, '{}', p_served, p_limit, p_idle, p_registered
        ) a;
    END IF;
    IF addresses <> '{}' THEN
        IF cardinality(addresses) > 100 OR bytes > 32768 OR needs_admitting THEN
            -- A reply too large for the socket's buffer would keep these locks for as long as
            -- TCP tries to reach a host that has gone.
            SET LOCAL tcp_user_timeout = '60s';
        END IF;
        moment := clock_timestamp();
        RETURN QUERY
        UPDATE djbus_job j SET
            state = 'running', claim = j.claim + 1, process = p_process, claimed_at = moment,
            position = CASE WHEN j.waits_on IS NULL OR j.state = 'ready' THEN j.position
                ELSE djbus_queue_position(j.priority, 1, j.id) END,
            waits_on = NULL, slot_key = j.limits ->> 'concurrency',
            slot = slots[width_bucket(j.id, ids)],
            unique_key = CASE WHEN j.limits ? 'until_started' THEN NULL ELSE j.unique_key END
        WHERE j.ctid = ANY (addresses)
        RETURNING j.id, j.claim, j.position, j.task, j.queue, coalesce(nullif(j.payload, ''), (
                SELECT djbus_delivery_payload(e) FROM djbus_publishedevent e WHERE e.id = j.event
            ), ''), j.overrides, j.facts::text,
            j.labels::text, j.attempts, j.max_attempts, j.crashes, j.enqueued_at,
            CASE WHEN j.claim > 1 THEN json_build_array(
                extract(epoch FROM j.started_at), j.redrives,
                extract(epoch FROM moment - j.unknown_since), djbus_failure_history(j.id)
            )::text END,
            CASE WHEN j.limits IS NOT NULL OR j.batch IS NOT NULL OR j.dependencies IS NOT NULL
                THEN array_to_string(djbus_wait_keys(j.limits), E'\n') END,
            j.batch, j.dependencies, NULL::json;
    END IF;

    summary := json_build_object(
        'claimed_at', (extract(epoch FROM moment) * 1000000)::bigint,
        -- How many ranges, from the first, have nothing left. Those of paused queues count too.
        'exhausted_ranges', dry, 'paused_queues', paused,
        -- Where the first of the other ranges goes on.
        'next_position', onward,
        -- The newest serial that was issued before the scan.
        'newest_serial', coalesce(newest, 0),
        'admit', news
    );
    RETURN NEXT;
END
$$;
