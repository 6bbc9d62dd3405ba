-- The jobs that contend for the locked keys, best first: those at `p_fresh`, and of each key's
-- waiters as many as it could let in. `p_standing` has, beside each name, its running jobs or
-- whose turn it is. A key in `p_deep` brings many more, to get past waiters that cannot use it.
--
-- `c`, `r`, `o`, `l` and `t` are the places in `p_names` of the job's concurrency, rate, order,
-- line and paused-task keys: null if it has no such key, and 0 if that is not locked. `source` is
-- that of the key that brought it, and `is_last` says that more waiters may follow.
CREATE FUNCTION djbus_admit_candidates(
    p_fresh tid[], p_names text[], p_standing bigint[], p_deep text[], p_moment timestamptz
) RETURNS TABLE (
    id bigint, address tid, queue text, priority smallint, place bigint, waits_on text,
    source integer, is_last boolean, is_blocked boolean, is_mine boolean, is_stale boolean,
    is_expired boolean, is_eager boolean, is_handy boolean, c integer, size integer,
    discards boolean, r integer, count integer, per float8, o integer, l integer, t integer
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    paused text[] := djbus_paused_tasks();
    declared jsonb := djbus_declared_sizes();
    places jsonb := (
        SELECT jsonb_object_agg(k.name, k.n) FROM unnest(p_names) WITH ORDINALITY k (name, n)
    );
    depth integer := 2000 / greatest(cardinality(p_deep), 1);
BEGIN
    RETURN QUERY
    WITH wanted AS MATERIALIZED (
        SELECT k.name, k.n::integer, CASE left(k.name, 1)
            WHEN 'c' THEN
                least(greatest(djbus_limit_size(h.limits, h.own, 'size') - k.standing, 1), 2000)
            -- A job whose key was released may be ahead of the one that has the turn.
            WHEN 'o' THEN
                CASE WHEN h.order_key IS NULL THEN 2000 ELSE (h.id = k.standing)::integer END
            WHEN 't' THEN CASE WHEN h.task = ANY (paused) THEN 0 ELSE 2000 END
            WHEN 'l' THEN 1 + least(djbus_limit_size(h.limits, h.own, 'size'), 20)
            -- Jobs with a rate are claimed a few at a time, and each claim reads these again.
            ELSE 1 + least(greatest(djbus_limit_size(h.limits, h.own, 'count') - (
                djbus_rate_usage(k.name, 0, djbus_limit_size(h.limits, h.own, 'per'), p_moment)
            ).used, 0), 32)
        END::integer + CASE WHEN k.name = ANY (p_deep) AND left(k.name, 1) IN ('c', 'r', 'l')
            THEN depth ELSE 0 END AS jobs
        FROM unnest(p_names, p_standing) WITH ORDINALITY k (name, standing, n), LATERAL (
            SELECT j.id, j.limits, j.task, j.order_key, declared -> j.task AS own
            FROM djbus_job j WHERE j.waits_on = k.name ORDER BY j.position LIMIT 1
        ) h
    ), pool AS (
        SELECT j.ctid, j.*, NULL::integer AS source, false AS is_last, true AS is_mine
        FROM djbus_job j WHERE j.ctid = ANY (p_fresh)
        UNION ALL
        SELECT w.*, EXISTS (
            SELECT FROM djbus_job j
            WHERE j.ctid = w.ctid AND (j.expires_at IS NULL OR j.expires_at > p_moment)
                AND (j.state = 'blocked' OR j.run_at < p_moment - interval '2 s')
            FOR UPDATE SKIP LOCKED
        )
        FROM wanted k, LATERAL (
            SELECT j.ctid, j.*, k.n,
                row_number() OVER (ORDER BY j.position ROWS CURRENT ROW) = k.jobs
            FROM djbus_job j WHERE j.waits_on = k.name ORDER BY j.position LIMIT k.jobs
        ) w
    )
    SELECT j.id, j.ctid, j.queue COLLATE "default", j.priority, j.position,
        j.waits_on COLLATE "default", j.source, j.is_last, j.state = 'blocked', j.is_mine,
        j.run_at < p_moment - interval '2 s', coalesce(j.expires_at <= p_moment, false),
        coalesce(j.limits ?| '{rate,discard,until_started,once}', false),
        j.crashes = 0 AND CASE WHEN j.payload <> '' THEN octet_length(j.payload) ELSE (
            SELECT octet_length(e.payload) + octet_length(e.headers)
            FROM djbus_publishedevent e WHERE e.id = j.event
        ) END < 16384,
        CASE WHEN j.limits ? 'concurrency'
            THEN coalesce((places -> (j.limits ->> 'concurrency'))::integer, 0) END,
        djbus_limit_size(j.limits, declared -> j.task, 'size')::integer, j.limits ? 'discard',
        CASE WHEN j.limits ? 'rate'
            THEN coalesce((places -> (j.limits ->> 'rate'))::integer, 0) END,
        djbus_limit_size(j.limits, declared -> j.task, 'count')::integer,
        djbus_limit_size(j.limits, declared -> j.task, 'per'),
        CASE WHEN j.order_key IS NOT NULL
            THEN coalesce((places -> j.order_key)::integer, 0) END,
        CASE WHEN j.limits ? 'line'
            THEN coalesce((places -> (j.limits ->> 'line'))::integer, 0) END,
        CASE WHEN j.task = ANY (paused)
            THEN coalesce((places -> ('task:' || j.task))::integer, 0) END
    FROM pool j ORDER BY j.priority DESC, j.id, j.source NULLS FIRST;
END
$$;
