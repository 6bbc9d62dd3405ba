-- Decide which jobs their limits allow to start. The candidates are the ready jobs that a claim has
-- scanned (`p_scanned`), and the waiters of those jobs' keys and of the keys in `p_freed`.
-- A job takes all of its keys or none, and never passes a better job that waits on one of them.
-- A job that does not fit is parked: it is blocked, and waits on the key that refused it.
--
-- Example. 'concurrency:shop' has 2 slots, and one has just been freed. 'rate:api' has one start
-- left. Job 5 is parked from before, and the claim has scanned 8, 9 and 10, all of one priority.
--
--     job  key               what happens
--      5   concurrency:shop  It is the oldest, so it takes the free slot.
--      8   rate:api          It takes the last start.
--      9   concurrency:shop  Both slots are now taken, so it is parked until a holder ends.
--     10   rate:api          It is parked, and the key's `wake_at` is set to when there is room.
--
-- The caller claims 5 and 8. Had it not served the queue of 5, that job would have been woken:
-- made ready for another worker, with its slot kept for 2 s.
--
-- The result has up to `p_limit` jobs by rising id, with their slots; only `p_idle` jobs if one of
-- them must start at once. It has waiters only from the queues in `p_served`.
-- A key with more waiters than were read is marked `unfinished`. A scheduler then calls again with
-- that key in `p_deep`, which reads many more. `limits/waking.py` reads the `summary`.
CREATE FUNCTION djbus_admit(
    p_scanned tid[], p_freed text[], p_deep text[], p_served text[], p_limit integer,
    p_idle integer, p_margin boolean,
    OUT ids bigint[], OUT addresses tid[], OUT slots integer[], OUT summary json
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    names text[] := djbus_lock_keys(p_scanned, p_freed);
    moment timestamptz := clock_timestamp();
    paused text[] := djbus_paused_queues();

    -- These arrays have one entry for each key. Below, a "key" is an index into them and `names`.
    running bigint[];
    slots_in_use jsonb[];
    turn_holder bigint[];
    -- How many jobs this call has let in on the key.
    taken integer[] := array_fill(0, ARRAY[cardinality(names)]);
    last_slot integer[] := taken;
    sizes integer[] := taken;
    periods float8[] := taken;
    -- The key has refused a job, so it refuses all that follow, which must not overtake that job.
    has_refused boolean[] := array_fill(false, ARRAY[cardinality(names)]);
    -- The key's waiters have changed, so another look at them may let more in.
    has_changed boolean[] := has_refused;
    may_have_more boolean[] := has_refused;
    -- The last waiter that was read is woken already. The claim that takes it will read the rest.
    claim_is_coming boolean[] := has_refused;

    job record;
    previous_id bigint;
    -- The use of the rate key that was read last, which the next job is likely to share.
    cached_rate_key integer;
    cached_per float8;
    rate_used bigint;
    no_slot boolean;
    no_rate boolean;
    wait_key integer;
    unread_key integer;
    admitted djbus_admitted_job[] := '{}';
    to_park tid[] := '{}';
    park_on text[] := '{}';
    to_stamp tid[] := '{}';
    stamp_on text[] := '{}';
    -- On these keys and at these priorities, waiters without a stamp may be ahead of some with one.
    mixed_on text[] := '{}';
    mixed_at integer[] := '{}';
    parked integer := 0;
    -- These jobs become ready, with no place kept for them on any key.
    to_unblock tid[] := '{}';
    -- These jobs have a paused fair key. They wait in the fair lane, where no worker asks for them.
    to_set_aside tid[] := '{}';
    discarded bigint[] := '{}';
    freed_by_discards text[] := '{}';
    -- These keys have a waiter whose row another transaction has locked.
    to_retry text[] := '{}';
    distributed record;
BEGIN
    SELECT array_agg(holders.jobs), array_agg(holders.slots),
        array_agg(CASE djbus_key_kind(k.name) WHEN 'order' THEN djbus_order_holder(k.name) END)
    INTO running, slots_in_use, turn_holder
    FROM unnest(names) k (name), LATERAL (
        SELECT count(*) AS jobs, jsonb_object_agg(j.slot, 0) AS slots FROM djbus_job j
        WHERE djbus_key_kind(k.name) = 'concurrency' AND j.slot_key = k.name
    ) holders;

    FOR job IN
        SELECT * FROM djbus_admit_candidates(p_scanned, names, running, turn_holder, p_deep, moment)
    LOOP
        IF job.is_last THEN
            may_have_more[job.source_key] := true;
            IF job.source_key = job.concurrency_key THEN
                sizes[job.source_key] := job.size;
            END IF;
        END IF;
        IF job.id = previous_id THEN
            -- A woken job comes twice: as scanned, which has decided it, and here as a waiter.
            has_changed[job.source_key] := true;
            CONTINUE;
        END IF;
        previous_id := job.id;
        IF job.takes_turns AND job.is_blocked AND job.place & (1::bigint << 50) = 0
            AND job.source_key IN (job.concurrency_key, job.rate_key, job.line_key)
        THEN
            mixed_on := mixed_on || job.waits_on;
            mixed_at := mixed_at || job.priority::integer;
        END IF;

        -- A waiter that is woken already, or that could not be locked, cannot be admitted.
        IF job.source_key IS NOT NULL AND NOT (job.is_blocked AND job.is_locked) THEN
            IF NOT (job.is_blocked OR job.has_lapsed OR job.queue = ANY (paused))
                AND job.has_paused_key IS NOT TRUE
            THEN
                -- It was woken a moment ago, so its place is kept for the worker on its way.
                taken[job.source_key] := taken[job.source_key] + 1;
                claim_is_coming[job.source_key] := job.is_last;
            ELSIF job.is_locked THEN
                -- No worker came for it in time, so it loses its place.
                to_unblock := to_unblock || job.address;
                has_changed[job.source_key] := true;
            ELSE
                has_changed[job.source_key] :=
                    has_changed[job.source_key] OR names[job.source_key] <> ALL (p_deep);
                IF job.is_blocked AND NOT job.is_expired THEN
                    -- Even a claim that passes over a row may leave it locked for a moment.
                    to_retry := to_retry || names[job.source_key];
                END IF;
            END IF;
            CONTINUE;
        END IF;

        -- Find the key that refuses the job, if there is one.
        IF job.rate_key > 0
            AND (job.rate_key, job.per) IS DISTINCT FROM (cached_rate_key, cached_per)
        THEN
            cached_rate_key := job.rate_key;
            cached_per := job.per;
            rate_used := (djbus_rate_usage(names[job.rate_key], 0, job.per, moment)).used;
        END IF;
        no_slot := job.concurrency_key > 0 AND (has_refused[job.concurrency_key]
            OR running[job.concurrency_key] + taken[job.concurrency_key] >= job.size);
        no_rate := job.rate_key > 0
            AND (has_refused[job.rate_key] OR rate_used + taken[job.rate_key] >= job.count);
        wait_key := CASE
            WHEN job.pause_key > 0 THEN job.pause_key
            WHEN job.order_key > 0 AND turn_holder[job.order_key] <> job.id THEN job.order_key
            WHEN no_rate AND job.source_key = job.rate_key AND NOT (no_slot AND job.discards)
                THEN job.rate_key
            WHEN no_slot THEN job.concurrency_key
            WHEN no_rate THEN job.rate_key END;
        -- A key with room may have better waiters that were not read. The job must not pass them.
        unread_key := CASE
            WHEN job.waits_on IS NOT NULL AND NOT job.is_blocked THEN NULL
            WHEN may_have_more[job.line_key] AND job.source_key IS DISTINCT FROM job.line_key
                THEN job.line_key
            WHEN may_have_more[job.concurrency_key]
                AND job.source_key IS DISTINCT FROM job.concurrency_key THEN job.concurrency_key
            WHEN may_have_more[job.rate_key] AND job.source_key IS DISTINCT FROM job.rate_key
                THEN job.rate_key END;

        IF job.has_paused_key THEN
            IF job.place >> 51 & 7 <> 7 OR job.is_blocked THEN
                to_set_aside := to_set_aside || job.address;
                parked := parked + (job.source_key IS NULL)::integer;
            END IF;
        ELSIF wait_key = job.concurrency_key AND job.discards THEN
            -- Only a claim discards a job, so that a worker is there to send its signal.
            IF job.is_blocked THEN
                to_unblock := to_unblock || job.address;
            ELSE
                discarded := discarded || job.id;
            END IF;
        ELSIF job.line_key = 0 AND wait_key IN (job.pause_key, job.order_key) THEN
            -- The job may lead its line, which is not locked. To park it elsewhere would strand
            -- the line, so it is left to a claim, which locks the line and finds a new leader.
            to_unblock := to_unblock || job.address;
        ELSIF wait_key IS NOT NULL OR unread_key IS NOT NULL THEN
            IF wait_key IS NULL THEN
                wait_key := unread_key;
                has_changed[wait_key] := true;
            ELSE
                IF wait_key = job.rate_key AND NOT has_refused[wait_key] THEN
                    sizes[wait_key] := job.count;
                    periods[wait_key] := job.per;
                END IF;
                has_refused[wait_key] := true;
                IF job.line_key > 0 AND wait_key IN (job.concurrency_key, job.rate_key) THEN
                    -- Only the line's leader waits on the key itself. The rest wait on the line.
                    IF has_refused[job.line_key] THEN
                        wait_key := job.line_key;
                    ELSIF NOT djbus_lead_line(
                        names[job.line_key], job.id, job.priority, has_changed[job.line_key]
                    ) THEN
                        wait_key := job.line_key;
                    END IF;
                    has_refused[job.line_key] := true;
                END IF;
            END IF;
            CONTINUE WHEN wait_key = job.source_key;
            IF job.takes_turns AND wait_key IN (job.concurrency_key, job.rate_key, job.line_key)
            THEN
                to_stamp := to_stamp || job.address;
                stamp_on := stamp_on || names[wait_key];
                mixed_on := mixed_on || names[wait_key];
                mixed_at := mixed_at || job.priority::integer;
            ELSE
                to_park := to_park || job.address;
                park_on := park_on || names[wait_key];
            END IF;
            parked := parked + (job.source_key IS NULL)::integer;
        ELSIF job.is_blocked AND (job.pause_key = 0 OR job.queue = ANY (paused)) THEN
            -- The job fits but is paused, so it must not keep a place that another could use.
            to_unblock := to_unblock || job.address;
        ELSE
            IF job.concurrency_key > 0 THEN
                taken[job.concurrency_key] := taken[job.concurrency_key] + 1;
                LOOP
                    last_slot[job.concurrency_key] := last_slot[job.concurrency_key] + 1;
                    EXIT WHEN (
                        slots_in_use[job.concurrency_key] ? last_slot[job.concurrency_key]::text
                    ) IS NOT TRUE;
                END LOOP;
            END IF;
            IF job.rate_key > 0 THEN
                taken[job.rate_key] := taken[job.rate_key] + 1;
            END IF;
            admitted := admitted || ROW(
                job.id, job.address, job.queue, job.priority, job.place, job.is_blocked,
                -- The caller may claim the job only if all of its keys are locked.
                (0 IN (
                    job.concurrency_key, job.rate_key, job.order_key, job.line_key, job.pause_key
                )) IS NOT TRUE
                    AND (NOT job.is_blocked OR (job.may_skip_scan AND job.queue = ANY (p_served))),
                job.must_start_now OR (job.rate_key > 0 AND NOT djbus_may_reserve_start(
                    job.per, job.count - rate_used, taken[job.rate_key]
                )) IS TRUE,
                last_slot[job.concurrency_key], names[job.rate_key], job.per,
                CASE WHEN job.concurrency_key > 0 AND job.source_key IS DISTINCT FROM job.rate_key
                    THEN names[job.concurrency_key] ELSE names[job.rate_key] END
            )::djbus_admitted_job;
        END IF;
        IF job.source_key IS NOT NULL THEN
            has_changed[job.source_key] := true;
        END IF;
        IF job.line_key > 0 THEN
            has_changed[job.line_key] := true;
        END IF;
    END LOOP;

    IF to_park <> '{}' THEN
        UPDATE djbus_job j SET
            state = 'blocked', waits_on = p.name,
            position = CASE djbus_key_kind(p.name) WHEN 'order' THEN j.id
                ELSE djbus_queue_position(j.priority, 1, j.id) END
        FROM unnest(to_park, park_on) p (address, name) WHERE j.ctid = p.address;
    END IF;
    IF mixed_on <> '{}' THEN
        PERFORM djbus_stamp_earlier_waiters(
            k.name, k.priority,
            ARRAY(SELECT a.address FROM unnest(admitted) a) || to_unblock || to_set_aside || to_stamp
        ) FROM (SELECT DISTINCT * FROM unnest(mixed_on, mixed_at)) k (name, priority);
    END IF;
    IF to_stamp <> '{}' THEN
        PERFORM djbus_stamp_waiters(to_stamp, stamp_on);
    END IF;
    IF to_set_aside <> '{}' THEN
        UPDATE djbus_job j SET
            state = 'ready', waits_on = NULL,
            position = djbus_queue_position(j.priority, 3, j.id, j.limits)
        WHERE j.ctid = ANY (to_set_aside);
    END IF;
    IF discarded <> '{}' THEN
        discarded := ARRAY(SELECT unnest(discarded) ORDER BY 1);
        freed_by_discards := ARRAY(
            SELECT k.name FROM djbus_finish_jobs(
                'discarded', discarded, NULL, NULL, NULL, NULL, NULL, 'key_full'
            ) ended, unnest(ended.freed) k (name)
            WHERE djbus_key_kind(k.name) = 'order'
        );
    END IF;
    distributed := djbus_distribute_admitted(admitted, to_unblock, p_limit, p_idle, p_margin);
    ids := distributed.ids;
    addresses := distributed.addresses;
    slots := distributed.slots;

    -- Record for each key whether and when a scheduler must look at it again.
    WITH next_looks AS (
        SELECT k.name, k.name = ANY (freed_by_discards) OR (
                k.may_have_more AND k.has_changed AND NOT k.has_refused
                AND CASE djbus_key_kind(k.name)
                    WHEN 'order' THEN false
                    WHEN 'concurrency' THEN k.running + k.taken < k.size
                    WHEN 'rate' THEN NOT k.claim_is_coming OR k.name = ANY (p_deep)
                    ELSE true END
            ) AS at_once,
            k.name = ANY (to_retry) AS is_retry,
            CASE WHEN k.name = ANY (to_retry) THEN moment + interval '50 ms'
                WHEN k.has_refused AND djbus_key_kind(k.name) = 'rate'
                THEN (djbus_rate_usage(k.name, k.size, k.per, moment)).opens_at END AS opens_at
        FROM unnest(
            names, running, taken, has_refused, has_changed, may_have_more, claim_is_coming, sizes,
            periods
        ) k (
            name, running, taken, has_refused, has_changed, may_have_more, claim_is_coming, size,
            per
        )
    ), recorded AS (
        UPDATE djbus_lock l
        SET unfinished = n.at_once OR n.is_retry,
            wake_at = CASE WHEN n.at_once THEN moment ELSE n.opens_at END
        FROM next_looks n
        WHERE l.name = n.name
            AND (n.at_once OR n.is_retry OR djbus_key_kind(n.name) = 'rate'
                OR n.name = ANY (p_deep))
            AND (n.at_once OR l.unfinished OR l.wake_at IS DISTINCT FROM n.opens_at)
    )
    SELECT json_build_object(
        'ready', distributed.ready, 'wants_idle', distributed.wants_idle, 'parked', parked,
        'start_within', distributed.start_within,
        'discarded', discarded, 'unfinished', coalesce(bool_or(n.at_once), false),
        'alarms', coalesce(json_agg(
            json_build_array(n.name, date_part('epoch', n.opens_at - clock_timestamp()))
        ) FILTER (WHERE n.opens_at IS NOT NULL), '[]')
    ) INTO summary FROM next_looks n;
END
$$;
