-- The exact counts of these batches, including the changes that `update_batches` has yet to apply.
CREATE FUNCTION djbus_batch_counts(p_ids bigint[]) RETURNS TABLE (
    id bigint, name text, total bigint, succeeded bigint, dead bigint, dropped bigint,
    cancelled_by text
) LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN QUERY
    SELECT b.id, b.name, b.total + coalesce(c.total, 0), b.succeeded + coalesce(c.succeeded, 0),
        b.dead + coalesce(c.dead, 0), b.dropped + coalesce(c.dropped, 0),
        coalesce(b.cancelled_by, c.cancelled_by)
    FROM djbus_batch b, LATERAL (
        SELECT sum(u.total)::bigint AS total, sum(u.succeeded)::bigint AS succeeded,
            sum(u.dead)::bigint AS dead, sum(u.dropped)::bigint AS dropped,
            min(u.cancelled_by) AS cancelled_by
        FROM djbus_batchchange u WHERE u.batch = b.id
    ) c WHERE b.id = ANY (p_ids);
END
$$;
