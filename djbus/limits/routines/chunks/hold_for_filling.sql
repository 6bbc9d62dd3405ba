-- For `form_chunks`: decide about the items at `p_items`, which are `p_missing` short of a chunk.
-- If they are to start, it gives null. Otherwise they become *filling*, which is scheduled with the
-- cause 'filling_chunk', and it gives their deadline. They keep their positions meanwhile.
--
-- Another claim may have locked the rest of the chunk, and be waiting for its turn at the group.
-- Then these items are left filling for it to take, but due at once in case it does not. That is
-- repeated for 250 ms at most, because the lock may be anyone's.
-- `p_taken` are all the items of the group that this claim has locked.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_hold_for_filling(
    p_items tid[], p_missing integer, p_lane bigint, p_group text, p_filling_from bigint,
    p_taken tid[], p_moment timestamptz
) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    -- How far before these items another claim's are looked for, in serials.
    look_back constant integer := 1000;
    items record;
    deadline timestamptz;
BEGIN
    SELECT bool_or(j.crashes > 0 OR j.limits ? 'chunk_most') AS is_suspect,
        min(CASE WHEN j.state = 'scheduled' OR j.cause = 'filling_chunk' THEN j.run_at END) AS due,
        min(CASE WHEN j.state = 'scheduled' THEN j.run_at
            -- These have waited already, or were handed back, woken or told to run now.
            WHEN j.cause = 'filling_chunk' OR p_lane % 8 = 2 OR (j.claim > 0 AND j.attempts = 0)
            THEN p_moment
            -- An item that can expire keeps half of its time for being claimed.
            ELSE j.run_at + least(
                make_interval(secs => (j.limits -> 'chunk_wait')::float8),
                (j.expires_at - j.run_at) / 2
            ) END
        ) AS deadline,
        min(j.position) FILTER (WHERE j.state <> 'scheduled') AS first
    INTO items FROM djbus_job j WHERE j.ctid = ANY (p_items);
    IF items.is_suspect THEN
        RETURN NULL;
    ELSIF items.deadline > p_moment THEN
        deadline := CASE WHEN p_missing = djbus_count_items(
            -1, p_group, p_filling_from, p_missing, p_taken, p_moment
        ) THEN p_moment ELSE items.deadline END;
    ELSIF items.due < p_moment - interval '250 ms' OR 0 = djbus_count_items(
        p_lane, p_group, items.first - look_back, 1, p_taken, p_moment
    ) THEN
        RETURN NULL;
    ELSE
        deadline := least(items.due, p_moment);
    END IF;

    UPDATE djbus_job j
    SET state = 'scheduled', cause = 'filling_chunk', run_at = deadline, waits_on = NULL
    WHERE j.ctid = ANY (p_items) AND (j.state <> 'scheduled' OR j.run_at > deadline);
    RETURN deadline;
END
$$;
