-- Wake the waiters of `p_keys`, and of the keys whose `wake_at` has come.
-- With `p_after` it is also a step of the sweep, over the keys that sort after that name: it wakes
-- the waiters of any that has room, and deletes the rows of those that are no longer in use.
-- `next_after` is the `p_after` for the next step, or '' at the end. `has_backlog` says that the
-- step found many rows to delete.
CREATE FUNCTION djbus_wake_waiters(
    p_keys text[], p_after text,
    OUT summary json, OUT next_in float8, OUT next_after text, OUT has_backlog boolean
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    deep text[];
    due text[];
    unused text[] := '{}';
    with_waiters integer := 0;
    seen integer := 0;
    key record;
BEGIN
    next_after := '';
    FOR key IN
        SELECT l.name, (
            SELECT j.id FROM djbus_job j WHERE j.waits_on = l.name ORDER BY j.position LIMIT 1
        ) AS waiter
        FROM djbus_lock l WHERE l.name > p_after ORDER BY l.name LIMIT 2000
    LOOP
        seen := seen + 1;
        IF key.waiter IS NULL THEN
            unused := unused || key.name;
        ELSE
            p_keys := p_keys || key.name;
            with_waiters := with_waiters + 1;
        END IF;
        IF seen = 2000 OR with_waiters = 300 THEN
            next_after := key.name;
            EXIT;
        END IF;
    END LOOP;

    SELECT array_agg(l.name), coalesce(array_agg(l.name) FILTER (WHERE l.unfinished), '{}')
    INTO due, deep
    FROM (
        SELECT name, unfinished FROM djbus_lock WHERE wake_at <= moment ORDER BY wake_at LIMIT 300
    ) l;
    p_keys := p_keys || due;
    IF deep <> '{}' OR next_after <> '' OR p_after <> '' THEN
        -- Every step includes the keys of paused tasks. So a timed pause ends on time however long
        -- the sweep is, and a waiter whose task is paused can move straight to its task's key.
        p_keys := p_keys || ARRAY(
            SELECT l.name FROM djbus_lock l WHERE l.name > 'task:' AND l.name < 'task;'
        );
    END IF;
    IF p_keys <> '{}' THEN
        summary := (djbus_admit('{}', p_keys, deep, '{}', 0, 0, false)).summary;
    END IF;

    unused := ARRAY(
        SELECT l.name FROM djbus_lock l
        WHERE l.name = ANY (unused) AND CASE djbus_key_kind(l.name)
            WHEN 'concurrency'
                THEN NOT EXISTS (SELECT FROM djbus_job j WHERE j.slot_key = l.name OFFSET 0)
            WHEN 'order' THEN djbus_order_holder(l.name) IS NULL
            ELSE coalesce((l.starts -> 0 -> 1)::float8 + l.per < date_part('epoch', moment), true)
        END FOR UPDATE SKIP LOCKED
    );
    -- Waiters are checked again under the key's lock, because a claim may have just parked one.
    DELETE FROM djbus_lock l WHERE l.name = ANY (unused)
        AND NOT EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = l.name OFFSET 0);
    has_backlog := cardinality(unused) >= 1000;
    next_in := date_part('epoch', (SELECT min(l.wake_at) FROM djbus_lock l) - clock_timestamp());
END
$$;
