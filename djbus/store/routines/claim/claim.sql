-- Claim up to `p_limit` jobs, and about `p_bytes` of payload, from ranges of the ready index in the
-- order given. A range is an entry of `p_queues`, `p_from` and `p_to`.
-- Each claim raises the job's claim number, which fences all earlier claims.
--
-- It scans up to `p_scan` jobs. `admit` chooses among them if they are too many, if any has limits,
-- or if keys were freed.
-- For `admit`: `p_idle` is how many of the worker's threads are free, `p_freed` the keys that its
-- ended jobs held, and `p_served` further queues whose waiters it may take.
-- A chunk counts as one job, and comes with all of its items: see `form_chunks`.
--
-- Those from `p_fair_queue` ask for jobs of a fair lane too, by key: see `scan_keys`.
-- With `p_standby` it takes only jobs that have been ready for that many seconds. The caller ends
-- its ranges where younger jobs begin, so that those are not read: see `overflow`.
--
-- A job's `age` is the microseconds from its enqueue to this claim.
-- After the jobs comes one row that has only a `summary`. There is no row at all if the process is
-- not registered as alive, since a rescue would take away whatever it claimed.
CREATE FUNCTION djbus_claim(
    p_process text, p_registered boolean, p_limit integer, p_bytes bigint,
    p_queues text[], p_from bigint[], p_to bigint[],
    p_scan integer, p_idle integer, p_freed text[], p_served text[],
    p_fair_queue text = NULL, p_keys text[] = NULL, p_key_from bigint[] = NULL,
    p_key_counts integer[] = NULL, p_key_scan integer = 0, p_key_end bigint = NULL,
    p_standby float8 = NULL
) RETURNS TABLE (
    id bigint, claim integer, place bigint, task text, queue text, payload text, overrides text,
    facts text, labels text, attempts integer, max_attempts integer, crashes smallint,
    age bigint, earlier_claims text, keys text, batch bigint, dependencies integer,
    fair_key text, summary json
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    ready_by timestamptz := coalesce(moment - make_interval(secs => p_standby), 'infinity');
    newest bigint := pg_sequence_last_value('djbus_job_id_seq');
    is_alive boolean;
    may_be_paused boolean;
    paused text[] := '{}';
    paused_tasks text[] := '{}';
    needs_admitting boolean := p_freed <> '{}';
    exhausted_ranges integer := 0;
    next_position bigint;
    scanned record;
    -- A row that is locked stays where it is, so it need not be looked up again.
    addresses tid[] := '{}';
    bytes bigint := 0;
    ids bigint[];
    slots integer[];
    admit_summary json;
    key_scan json;
    has_items boolean := false;
    formed record;
    gathered record;
    chunk_summary json;
BEGIN
    -- This lock lets `jobs_of_process` wait for a claim that has yet to commit.
    PERFORM pg_advisory_xact_lock(hashtext('djbus'), hashtext(p_process));
    SELECT EXISTS (
        SELECT FROM djbus_process p WHERE p.id = p_process AND p.beat_at + p.lease > moment
    ), EXISTS (SELECT FROM djbus_queue q WHERE q.paused_at IS NOT NULL)
        OR EXISTS (SELECT FROM djbus_taskpause p WHERE p.paused_at IS NOT NULL)
        OR EXISTS (SELECT FROM djbus_breaker b WHERE b.open_until IS NOT NULL)
    INTO is_alive, may_be_paused;
    IF p_registered AND NOT is_alive THEN
        RETURN;
    END IF;
    IF may_be_paused THEN
        paused := djbus_paused_queues();
        paused_tasks := djbus_paused_tasks();
    END IF;
    -- A claim that a server crash could undo would issue its claim number twice.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    FOR i IN 1 .. cardinality(p_queues) LOOP
        IF p_queues[i] = ANY (paused) THEN
            exhausted_ranges := i;
            CONTINUE;
        END IF;
        SELECT count(*) AS jobs, array_agg(c.ctid) AS addresses, sum(c.size) AS bytes,
            max(c.position) AS last, bool_or(c.is_limited) AS has_limits,
            bool_or(c.is_item) AS has_items
        INTO scanned
        FROM (
            SELECT l.*, sum(l.size) OVER (ROWS UNBOUNDED PRECEDING) - l.size AS ahead
            FROM (
                SELECT j.ctid, j.position, j.limits ? 'chunk' AS is_item,
                    CASE WHEN j.payload <> '' THEN octet_length(j.payload) ELSE (
                        SELECT octet_length(e.payload) + octet_length(e.headers)
                        FROM djbus_publishedevent e WHERE e.id = j.event
                    ) END AS size,
                    -- A fair job that is not asked for by key may have a key that is paused.
                    djbus_has_limits(j.limits) OR j.limits ? 'fair'
                        OR j.task = ANY (paused_tasks) AS is_limited
                FROM djbus_job j
                WHERE j.state = 'ready' AND j.queue = p_queues[i]
                    AND j.position >= p_from[i] AND j.position < p_to[i] AND j.run_at <= ready_by
                    AND (j.expires_at IS NULL OR j.expires_at > moment)
                ORDER BY j.position LIMIT p_scan FOR UPDATE SKIP LOCKED
            ) l
        ) c WHERE c.ahead < p_bytes - bytes;

        IF scanned.jobs > 0 THEN
            addresses := addresses || scanned.addresses;
            needs_admitting := needs_admitting OR scanned.has_limits IS TRUE;
            has_items := has_items OR scanned.has_items IS TRUE;
            p_scan := p_scan - scanned.jobs;
            bytes := bytes + scanned.bytes;
            IF p_scan = 0 OR bytes >= p_bytes THEN
                next_position := scanned.last + 1;
                EXIT;
            END IF;
        END IF;
        exhausted_ranges := i;
    END LOOP;

    p_served := p_served || p_queues;
    IF p_key_scan > 0 THEN
        key_scan := '[[], false]';
        IF p_fair_queue <> ALL (paused) THEN
            SELECT addresses || s.addresses, bytes + s.bytes, needs_admitting OR s.has_limits,
                json_build_array(s.report, s.is_full), has_items OR s.has_items
            INTO addresses, bytes, needs_admitting, key_scan, has_items FROM djbus_scan_keys(
                p_fair_queue, p_keys, p_key_from, p_key_counts, p_key_scan, p_bytes - bytes,
                paused_tasks, moment, p_key_end, ready_by
            ) s;
        END IF;
        p_served := p_served || p_fair_queue;
    END IF;
    IF may_be_paused THEN
        -- The clock is read again: a breaker's pause that ended just after `moment` is not in
        -- `paused`, and all of that breaker's jobs would start at once.
        PERFORM FROM djbus_breaker b WHERE b.open_until <= (SELECT clock_timestamp()) LIMIT 1;
        IF FOUND THEN
            addresses := djbus_pick_breaker_probe(addresses);
            -- No waiter is claimed straight from its key, because that would bypass the breaker.
            p_served := '{}';
        END IF;
    END IF;
    IF p_standby IS NOT NULL THEN
        -- A waiter becomes ready only now, so it is left to the other workers.
        p_served := '{}';
    END IF;
    IF addresses = '{}' AND paused_tasks = '{}' AND cardinality(p_freed) = 1
        AND djbus_key_kind(p_freed[1]) = 'order'
    THEN
        addresses := djbus_next_in_order(p_freed[1], p_served, paused);
        needs_admitting := addresses = '{}';
    END IF;
    IF has_items THEN
        IF needs_admitting THEN
            -- Another `admit` would otherwise lock waiting items, and leave this chunk short.
            PERFORM djbus_lock_keys(addresses, p_freed);
        END IF;
        formed := djbus_form_chunks(addresses, p_bytes);
        addresses := formed.addresses;
    END IF;
    needs_admitting := needs_admitting OR cardinality(addresses) > p_limit;
    IF needs_admitting THEN
        SELECT a.* INTO ids, addresses, slots, admit_summary FROM djbus_admit(
            addresses, p_freed, '{}', p_served, p_limit, p_idle, p_registered
        ) a;
    END IF;
    IF has_items THEN
        gathered := djbus_gather_chunks(formed.items, formed.leaders, addresses, ids, slots);
        addresses := gathered.addresses;
        ids := gathered.ids;
        slots := gathered.slots;
        chunk_summary := json_build_object(
            'chunks', gathered.chunks, 'ready', gathered.ready, 'due_in', formed.due_in,
            'held_back', formed.filling + gathered.parked
        );
    END IF;
    IF addresses <> '{}' THEN
        IF cardinality(addresses) > 100 OR bytes > 32768 OR needs_admitting OR has_items THEN
            -- A reply too large for the socket's buffer would keep these locks for as long as
            -- TCP tries to reach a host that has gone.
            SET LOCAL tcp_user_timeout = '60s';
        END IF;
        moment := clock_timestamp();
        RETURN QUERY
        UPDATE djbus_job j SET
            state = 'running', claim = j.claim + 1, process = p_process, claimed_at = moment,
            position = CASE WHEN j.waits_on IS NULL OR (j.state = 'ready' AND j.crashes > 0)
                THEN j.position ELSE djbus_queue_position(j.priority, 1, j.id) END,
            waits_on = NULL, slot = slots[width_bucket(j.id, ids)],
            slot_key = CASE WHEN slots[width_bucket(j.id, ids)] IS NOT NULL
                THEN j.limits ->> 'concurrency' END,
            -- An item that was filling is claimed before its deadline.
            run_at = least(j.run_at, moment),
            unique_key = CASE WHEN j.limits ? 'until_started' THEN NULL ELSE j.unique_key END
        WHERE j.ctid = ANY (addresses)
        -- The payload is `job_payload` written out, which saves a call for each job.
        RETURNING j.id, j.claim, j.position, j.task, j.queue, coalesce(nullif(j.payload, ''), (
                SELECT djbus_delivery_payload(e.*) FROM djbus_publishedevent e WHERE e.id = j.event
            ), ''), j.overrides, j.facts::text,
            j.labels::text, j.attempts, j.max_attempts, j.crashes,
            (date_part('epoch', moment - j.enqueued_at) * 1e6)::bigint,
            CASE WHEN j.claim > 1 THEN json_build_array(
                extract(epoch FROM j.started_at), j.redrives,
                extract(epoch FROM moment - j.unknown_since), djbus_failure_history(j.id)
            )::text END,
            CASE WHEN djbus_has_limits(j.limits) OR j.limits ? 'unique' OR j.batch IS NOT NULL
                OR j.dependencies IS NOT NULL
                THEN array_to_string(djbus_wait_keys(j.limits), E'\n') END,
            j.batch, j.dependencies, j.limits ->> 'fair', NULL::json;
    END IF;

    summary := json_build_object(
        'claimed_at', (extract(epoch FROM moment) * 1000000)::bigint,
        -- How many ranges, from the first, have nothing left. Those of paused queues count too.
        'exhausted_ranges', exhausted_ranges, 'paused_queues', paused,
        -- Where the scan of the first range that is not exhausted should resume.
        'next_position', next_position,
        -- The newest serial that was issued before the scan.
        'newest_serial', coalesce(newest, 0),
        'admit', admit_summary, 'key_scan', key_scan, 'chunks', chunk_summary
    );
    RETURN NEXT;
END
$$;
