-- The jobs that `admit` decides about, best first: the scanned ones, and of each key's waiters as
-- many as that key could let in. A key in `p_deep` brings many more, to get past waiters that
-- cannot use it. `p_running` and `p_turn_holder` have one entry for each of the locked keys in
-- `p_names`.
--
-- Each `..._key` of the result is an index into `p_names`. It is null if the job has no such key,
-- and 0 if it has one that is not locked.
--
-- Within a priority the oldest is best. But jobs that take turns go by their stamps (see
-- `stamp_waiters`): first those on concurrency and rate keys, then those on lines, then those that
-- have no stamp yet.
CREATE FUNCTION djbus_admit_candidates(
    p_scanned tid[], p_names text[], p_running bigint[], p_turn_holder bigint[], p_deep text[],
    p_moment timestamptz
) RETURNS TABLE (
    id bigint, address tid, queue text, priority smallint, place bigint, waits_on text,
    -- The key whose waiter this is, or null for a scanned job; and whether more waiters may follow.
    source_key integer, is_last boolean,
    -- `is_locked` means by this transaction. A woken job `has_lapsed` once its 2 s are over.
    is_blocked boolean, is_locked boolean, has_lapsed boolean, is_expired boolean,
    -- The job must not wait in a worker's prefetch, as its limits count the claim as its start.
    -- For a rate key, `may_reserve_start` has a say too.
    must_start_now boolean,
    -- The job is small and no suspect of a crash, so a claim may take it straight from its key.
    -- An item must be woken instead, since only a scan makes a chunk.
    may_skip_scan boolean,
    concurrency_key integer, size integer, discards boolean,
    rate_key integer, count integer, per float8,
    order_key integer, line_key integer, pause_key integer,
    -- The job has a fair key, or shares a key with waiters that have one.
    takes_turns boolean, has_paused_key boolean
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    paused text[] := djbus_paused_tasks();
    declared jsonb := djbus_declared_sizes();
    indexes jsonb := (
        SELECT jsonb_object_agg(k.name, k.index)
        FROM unnest(p_names) WITH ORDINALITY k (name, index)
    );
    stamped text[] := ARRAY(SELECT k.name FROM djbus_stamped_keys(p_names) k (name));
    depth integer := 2000 / greatest(cardinality(p_deep), 1);
BEGIN
    RETURN QUERY
    WITH to_read AS MATERIALIZED (
        SELECT k.name, k.index::integer, CASE djbus_key_kind(k.name)
            WHEN 'concurrency' THEN least(
                greatest(djbus_limit_size(head.limits, head.sizes, 'size') - k.running, 1), 2000
            )
            -- A job whose key was released may be ahead of the one that has the turn.
            WHEN 'order' THEN
                CASE WHEN head.order_key IS NULL THEN 2000 ELSE (head.id = k.holder)::integer END
            WHEN 'task' THEN CASE WHEN head.task = ANY (paused) THEN 0 ELSE 2000 END
            WHEN 'line' THEN 1 + least(djbus_limit_size(head.limits, head.sizes, 'size'), 20)
            -- Jobs with a rate may be claimed a few at a time, and each claim reads these again.
            ELSE 1 + least(greatest(djbus_limit_size(head.limits, head.sizes, 'count') - (
                djbus_rate_usage(
                    k.name, 0, djbus_limit_size(head.limits, head.sizes, 'per'), p_moment
                )
            ).used, 0), 32)
        END::integer + CASE
            WHEN k.name = ANY (p_deep) AND djbus_key_kind(k.name) IN ('concurrency', 'rate', 'line')
            THEN depth ELSE 0 END AS waiters
        FROM unnest(p_names, p_running, p_turn_holder)
            WITH ORDINALITY k (name, running, holder, index),
        LATERAL (
            SELECT j.id, j.limits, j.task, j.order_key, declared -> j.task AS sizes
            FROM djbus_job j WHERE j.waits_on = k.name ORDER BY j.position LIMIT 1
        ) head
    ), candidates AS (
        SELECT j.ctid, {j.job_columns}, NULL::integer AS source_key, false AS is_last,
            true AS is_locked
        FROM djbus_job j WHERE j.ctid = ANY (p_scanned)
        UNION ALL
        SELECT waiter.*, EXISTS (
            SELECT FROM djbus_job j
            WHERE j.ctid = waiter.ctid AND (j.expires_at IS NULL OR j.expires_at > p_moment)
                AND (j.state = 'blocked' OR j.run_at < p_moment - interval '2 s')
            FOR UPDATE SKIP LOCKED
        )
        FROM to_read k, LATERAL (
            SELECT j.ctid, {j.job_columns}, k.index,
                row_number() OVER (ORDER BY j.position ROWS CURRENT ROW) = k.waiters
            FROM djbus_job j WHERE j.waits_on = k.name ORDER BY j.position LIMIT k.waiters
        ) waiter
    )
    SELECT j.id, j.ctid, j.queue COLLATE "default", j.priority, j.position,
        j.waits_on COLLATE "default", j.source_key, j.is_last, j.state = 'blocked', j.is_locked,
        j.run_at < p_moment - interval '2 s', coalesce(j.expires_at <= p_moment, false),
        coalesce(
            j.limits ?| '{discard,until_started}' OR j.limits @> '{"once": true}'
                OR j.limits ?& '{rate,chunk}',
            false
        ),
        j.crashes = 0 AND (j.limits ? 'chunk') IS NOT TRUE
        AND CASE WHEN j.payload <> '' THEN octet_length(j.payload) ELSE (
            SELECT octet_length(e.payload) + octet_length(e.headers)
            FROM djbus_publishedevent e WHERE e.id = j.event
        ) END < 16384,
        CASE WHEN j.limits ? 'concurrency'
            THEN coalesce((indexes -> (j.limits ->> 'concurrency'))::integer, 0) END,
        djbus_limit_size(j.limits, declared -> j.task, 'size')::integer,
        -- A job that goes on from its steps waits for a slot, or half of its work would be dropped.
        j.limits ? 'discard' AND NOT EXISTS (SELECT FROM djbus_step s WHERE s.job_id = j.id OFFSET 0),
        CASE WHEN j.limits ? 'rate'
            THEN coalesce((indexes -> (j.limits ->> 'rate'))::integer, 0) END,
        djbus_limit_size(j.limits, declared -> j.task, 'count')::integer,
        djbus_limit_size(j.limits, declared -> j.task, 'per'),
        CASE WHEN j.order_key IS NOT NULL
            THEN coalesce((indexes -> j.order_key)::integer, 0) END,
        CASE WHEN j.limits ? 'line'
            THEN coalesce((indexes -> (j.limits ->> 'line'))::integer, 0) END,
        CASE WHEN j.task = ANY (paused)
            THEN coalesce((indexes -> ('task:' || j.task))::integer, 0) END,
        t.takes_turns,
        CASE WHEN j.limits ? 'fair'
            THEN j.limits ->> 'fair' = ANY ((SELECT djbus_paused_keys())::text[]) END
    FROM candidates j, LATERAL (
        SELECT j.limits ? 'fair' OR (stamped <> '{}' AND djbus_wait_keys(j.limits) && stamped)
    ) t (takes_turns)
    ORDER BY j.priority DESC,
        CASE WHEN t.takes_turns THEN CASE djbus_key_kind(j.waits_on)
            WHEN 'concurrency' THEN j.position & 2251799813685247
            WHEN 'rate' THEN j.position & 2251799813685247
            WHEN 'line' THEN j.position
            ELSE 1::bigint << 62 END
        ELSE j.id END,
        j.id, j.source_key NULLS FIRST;
END
$$;
