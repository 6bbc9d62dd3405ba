-- Take back the starts that were counted for these claims, whose jobs never began. `p_ids` is
-- sorted. A worker calls it at most once for a claim, and in a transaction of its own, as it locks
-- keys. A start is in the newest entry that existed at its claim. To take it from an older one would
-- only be more careful, since the start that is left in its place counts for longer.
CREATE FUNCTION djbus_return_starts(p_ids bigint[], p_claims integer[]) RETURNS void
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    declared jsonb := djbus_declared_sizes();
    keys text[];
    times float8[];
BEGIN
    SELECT array_agg(j.limits ->> 'rate'), array_agg(
        date_part('epoch', j.claimed_at)
            + djbus_start_margin(djbus_limit_size(j.limits, declared -> j.task, 'per'))
    ) INTO keys, times FROM djbus_job j
    WHERE j.id = ANY (p_ids) AND j.claim = p_claims[width_bucket(j.id, p_ids)]
        AND j.claimed_at IS NOT NULL AND j.limits ? 'rate';
    PERFORM djbus_lock_keys('{}', keys);
    FOR i IN 1 .. coalesce(cardinality(keys), 0) LOOP
        UPDATE djbus_lock l SET starts = coalesce((
            SELECT jsonb_set(
                l.starts, ARRAY[(e.number - 1)::text, '2'], to_jsonb((e.entry -> 2)::bigint - 1)
            )
            FROM jsonb_array_elements(l.starts) WITH ORDINALITY e (entry, number)
            WHERE (e.entry -> 0)::float8 <= times[i] AND (e.entry -> 2)::bigint > 0
            ORDER BY e.number LIMIT 1
        ), l.starts) WHERE l.name = keys[i];
    END LOOP;
END
$$;
