-- Decide, under the keys' locks, which of the ready jobs at `p_fresh` may start, and which
-- waiters of their keys and of `p_freed`. A job takes all of its keys or none, and never passes
-- a better job that waits on one of them. A job that does not fit is parked on a key.
--
-- Of those that fit, up to `p_limit` are given to the caller to claim, by rising id and with their
-- slots; only `p_idle` if one of them must start at once. Waiters are given only from the queues
-- in `p_served`, and are otherwise woken: made ready, with their place on the key kept for 2 s.
-- A key whose waiters were not all dealt with is left `unfinished`, for a scheduler.
-- `news` is read by `limits/waking.py`.
CREATE FUNCTION djbus_admit(
    p_fresh tid[], p_freed text[], p_deep text[], p_served text[], p_limit integer,
    p_idle integer, p_margin boolean,
    OUT ids bigint[], OUT addresses tid[], OUT slots integer[], OUT news json
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    names text[] := djbus_lock_keys(p_fresh, p_freed);
    moment timestamptz := clock_timestamp();
    paused text[] := djbus_paused_queues();
    -- Each of these runs beside `names`. `current_claims` is as in `admit_candidates`; `taken` counts the
    -- jobs let in here; `closed` says that one was not; `stirred`, that a waiter left.
    standing bigint[];
    held jsonb[];
    taken integer[] := array_fill(0, ARRAY[cardinality(names)]);
    last_slot integer[] := taken;
    closed boolean[] := array_fill(false, ARRAY[cardinality(names)]);
    stirred boolean[] := closed;
    may_have_more boolean[] := closed;
    -- The last waiter that was read is woken, so its claim will come back for the rest.
    is_supplied boolean[] := closed;
    sizes integer[] := taken;
    periods float8[] := taken;
    job record;
    previous bigint;
    rate_read integer;
    rate_per float8;
    rate_used bigint;
    no_slot boolean;
    no_rate boolean;
    target integer;
    unseen integer;
    fits djbus_admitted_job[] := '{}';
    to_park tid[] := '{}';
    park_on text[] := '{}';
    parked integer := 0;
    to_free tid[] := '{}';
    discarded bigint[] := '{}';
    unfinished text[] := '{}';
    jammed text[] := '{}';
    seated record;
BEGIN
    SELECT array_agg(
        CASE WHEN starts_with(k.name, 'order:') THEN djbus_order_holder(k.name) ELSE h.jobs END
    ), array_agg(h.slots)
    INTO standing, held
    FROM unnest(names) k (name), LATERAL (
        SELECT count(*) AS jobs, jsonb_object_agg(j.slot, 0) AS slots FROM djbus_job j
        WHERE starts_with(k.name, 'concurrency:') AND j.slot_key = k.name
    ) h;

    FOR job IN SELECT * FROM djbus_admit_candidates(p_fresh, names, standing, p_deep, moment) LOOP
        IF job.is_last THEN
            may_have_more[job.source] := true;
            IF job.source = job.c THEN
                sizes[job.source] := job.size;
            END IF;
        END IF;
        IF job.id = previous THEN
            -- A woken job comes twice, and has just given up the place that was kept for it.
            stirred[job.source] := true;
            CONTINUE;
        END IF;
        previous := job.id;
        IF job.source IS NOT NULL AND NOT (job.is_blocked AND job.is_mine) THEN
            IF NOT (job.is_blocked OR job.is_stale OR job.queue = ANY (paused)) THEN
                -- It was woken a moment ago, and a worker is on its way.
                taken[job.source] := taken[job.source] + 1;
                is_supplied[job.source] := job.is_last;
            ELSIF job.is_mine THEN
                to_free := to_free || job.address;
                stirred[job.source] := true;
            ELSE
                stirred[job.source] := stirred[job.source] OR names[job.source] <> ALL (p_deep);
                IF job.is_blocked AND NOT job.is_expired THEN
                    -- Even a claim that passes over a row may leave it locked for a moment.
                    jammed := jammed || names[job.source];
                END IF;
            END IF;
            CONTINUE;
        END IF;

        IF job.r > 0 AND (job.r, job.per) IS DISTINCT FROM (rate_read, rate_per) THEN
            rate_read := job.r;
            rate_per := job.per;
            rate_used := (djbus_rate_usage(names[job.r], 0, job.per, moment)).used;
        END IF;
        no_slot := job.c > 0 AND (closed[job.c] OR standing[job.c] + taken[job.c] >= job.size);
        no_rate := job.r > 0 AND (closed[job.r] OR rate_used + taken[job.r] >= job.count);
        target := CASE
            WHEN job.t > 0 THEN job.t
            WHEN job.o > 0 AND standing[job.o] <> job.id THEN job.o
            WHEN no_rate AND job.source = job.r AND NOT (no_slot AND job.discards) THEN job.r
            WHEN no_slot THEN job.c
            WHEN no_rate THEN job.r END;
        -- A key that has room, but may have better waiters than were read.
        unseen := CASE
            WHEN job.waits_on IS NOT NULL AND NOT job.is_blocked THEN NULL
            WHEN may_have_more[job.l] AND job.source IS DISTINCT FROM job.l THEN job.l
            WHEN may_have_more[job.c] AND job.source IS DISTINCT FROM job.c THEN job.c
            WHEN may_have_more[job.r] AND job.source IS DISTINCT FROM job.r THEN job.r END;

        IF target = job.c AND job.discards THEN
            -- Only a claim discards, so that a worker is there to announce it.
            IF job.is_blocked THEN
                to_free := to_free || job.address;
            ELSE
                discarded := discarded || job.id;
            END IF;
        ELSIF job.l = 0 AND target IN (job.t, job.o) THEN
            -- It may stand for its line, so it leaves through a claim, which locks that too.
            to_free := to_free || job.address;
        ELSIF target IS NOT NULL OR unseen IS NOT NULL THEN
            IF target IS NULL THEN
                target := unseen;
                stirred[target] := true;
            ELSE
                IF target = job.r AND NOT closed[target] THEN
                    sizes[target] := job.count;
                    periods[target] := job.per;
                END IF;
                closed[target] := true;
                IF job.l > 0 AND target IN (job.c, job.r) THEN
                    -- One job stands for its line on the key itself.
                    IF closed[job.l] THEN
                        target := job.l;
                    ELSIF NOT djbus_lead_line(names[job.l], job.id, job.priority, stirred[job.l]) THEN
                        target := job.l;
                    END IF;
                    closed[job.l] := true;
                END IF;
            END IF;
            CONTINUE WHEN target = job.source;
            to_park := to_park || job.address;
            park_on := park_on || names[target];
            parked := parked + (job.source IS NULL)::integer;
        ELSIF job.is_blocked AND (job.t = 0 OR job.queue = ANY (paused)) THEN
            to_free := to_free || job.address;
        ELSE
            IF job.c > 0 THEN
                taken[job.c] := taken[job.c] + 1;
                LOOP
                    last_slot[job.c] := last_slot[job.c] + 1;
                    EXIT WHEN (held[job.c] ? last_slot[job.c]::text) IS NOT TRUE;
                END LOOP;
            END IF;
            IF job.r > 0 THEN
                taken[job.r] := taken[job.r] + 1;
            END IF;
            fits := fits || ROW(
                job.id, job.address, job.queue, job.priority, job.place, job.is_blocked,
                (0 IN (job.c, job.r, job.o, job.l, job.t)) IS NOT TRUE
                    AND (NOT job.is_blocked OR (job.is_handy AND job.queue = ANY (p_served))),
                job.is_eager, last_slot[job.c], names[job.r], job.per,
                CASE WHEN job.c > 0 AND job.source IS DISTINCT FROM job.r THEN names[job.c]
                    ELSE names[job.r] END
            )::djbus_admitted_job;
        END IF;
        IF job.source IS NOT NULL THEN
            stirred[job.source] := true;
        END IF;
        IF job.l > 0 THEN
            stirred[job.l] := true;
        END IF;
    END LOOP;

    IF to_park <> '{}' THEN
        UPDATE djbus_job j SET
            state = 'blocked', waits_on = p.name,
            position = CASE WHEN starts_with(p.name, 'order:') THEN j.id
                ELSE djbus_queue_position(j.priority, 1, j.id) END
        FROM unnest(to_park, park_on) p (address, name) WHERE j.ctid = p.address;
    END IF;
    IF discarded <> '{}' THEN
        discarded := ARRAY(SELECT unnest(discarded) ORDER BY 1);
        unfinished := ARRAY(
            SELECT name
            FROM djbus_finish_jobs('discarded', discarded, NULL, NULL, NULL, NULL, NULL, 'key_full') e,
                unnest(e.freed) name
            WHERE starts_with(name, 'order:')
        );
    END IF;
    seated := djbus_distribute_admitted(fits, to_free, p_limit, p_idle, p_margin);
    ids := seated.ids;
    addresses := seated.addresses;
    slots := seated.slots;

    WITH verdicts AS (
        SELECT k.name, k.name = ANY (unfinished) OR (
                k.may_have_more AND k.stirred AND NOT k.closed AND NOT starts_with(k.name, 'order:')
                AND NOT (starts_with(k.name, 'concurrency:') AND k.standing + k.taken >= k.size)
                AND NOT (starts_with(k.name, 'rate:') AND k.is_supplied AND k.name <> ALL (p_deep))
            ) AS again,
            k.name = ANY (jammed) AS is_jammed,
            CASE WHEN k.name = ANY (jammed) THEN moment + interval '50 ms'
                WHEN k.closed AND starts_with(k.name, 'rate:')
                THEN (djbus_rate_usage(k.name, k.size, k.per, moment)).opens_at END AS opens_at
        FROM unnest(
            names, standing, taken, closed, stirred, may_have_more, is_supplied, sizes, periods
        ) k (name, standing, taken, closed, stirred, may_have_more, is_supplied, size, per)
    ), noted AS (
        UPDATE djbus_lock l
        SET unfinished = v.again OR v.is_jammed,
            wake_at = CASE WHEN v.again THEN moment ELSE v.opens_at END
        FROM verdicts v
        WHERE l.name = v.name
            AND (v.again OR v.is_jammed OR starts_with(v.name, 'rate:') OR v.name = ANY (p_deep))
            AND (v.again OR l.unfinished OR l.wake_at IS DISTINCT FROM v.opens_at)
    )
    SELECT json_build_object(
        'ready', seated.ready, 'wants_idle', seated.wants_idle, 'parked', parked,
        'discarded', discarded, 'unfinished', coalesce(bool_or(v.again), false),
        'alarms', coalesce(json_agg(
            json_build_array(v.name, date_part('epoch', v.opens_at - clock_timestamp()))
        ) FILTER (WHERE v.opens_at IS NOT NULL), '[]')
    ) INTO news FROM verdicts v;
END
$$;
