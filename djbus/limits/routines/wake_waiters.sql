-- Wake the waiters of `p_keys`, and of the keys whose time has come.
-- With `p_after` it is also a step of the sweep, over the keys that follow that name: it wakes the
-- waiters of any that has room, and deletes the rows of those that are no longer in use.
-- `onward` is where the next step goes on, or '' at the end.
CREATE FUNCTION djbus_wake_waiters(
    p_keys text[], p_after text,
    OUT news json, OUT next_in float8, OUT onward text, OUT hurried boolean
) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    deep text[];
    due text[];
    unused text[] := '{}';
    waited_on integer := 0;
    seen integer := 0;
    one record;
BEGIN
    onward := '';
    FOR one IN
        SELECT l.name, (
            SELECT j.id FROM djbus_job j WHERE j.waits_on = l.name ORDER BY j.position LIMIT 1
        ) AS waiter
        FROM djbus_lock l WHERE l.name > p_after ORDER BY l.name LIMIT 2000
    LOOP
        seen := seen + 1;
        IF one.waiter IS NULL THEN
            unused := unused || one.name;
        ELSE
            p_keys := p_keys || one.name;
            waited_on := waited_on + 1;
        END IF;
        IF seen = 2000 OR waited_on = 300 THEN
            onward := one.name;
            EXIT;
        END IF;
    END LOOP;

    SELECT array_agg(l.name), coalesce(array_agg(l.name) FILTER (WHERE l.unfinished), '{}')
    INTO due, deep
    FROM (SELECT * FROM djbus_lock WHERE wake_at <= moment ORDER BY wake_at LIMIT 300) l;
    p_keys := p_keys || due;
    IF deep <> '{}' OR onward <> '' OR p_after <> '' THEN
        -- So a timed pause ends on time however many keys there are, and a key's waiters that are
        -- of a paused task can move there in one go.
        p_keys := p_keys || ARRAY(
            SELECT l.name FROM djbus_lock l WHERE l.name > 'task:' AND l.name < 'task;'
        );
    END IF;
    IF p_keys <> '{}' THEN
        news := (djbus_admit('{}', p_keys, deep, '{}', 0, 0, false)).news;
    END IF;

    unused := ARRAY(
        SELECT l.name FROM djbus_lock l
        WHERE l.name = ANY (unused) AND CASE left(l.name, 1)
            WHEN 'c' THEN NOT EXISTS (SELECT FROM djbus_job j WHERE j.slot_key = l.name OFFSET 0)
            WHEN 'o' THEN djbus_order_holder(l.name) IS NULL
            ELSE coalesce((l.starts -> 0 -> 1)::float8 + l.per < date_part('epoch', moment), true)
        END FOR UPDATE SKIP LOCKED
    );
    -- Only under its lock is it certain that no job is being parked on a key.
    DELETE FROM djbus_lock l WHERE l.name = ANY (unused)
        AND NOT EXISTS (SELECT FROM djbus_job j WHERE j.waits_on = l.name OFFSET 0);
    hurried := cardinality(unused) >= 1000;
    next_in := date_part('epoch', (SELECT min(l.wake_at) FROM djbus_lock l) - clock_timestamp());
END
$$;
