-- Add to the starts of a rate key, which the caller has locked. They are kept newest first, as
-- [first time, last time, how many]. Starts within a hundredth of the period share an entry and
-- count from the last of them, so the list is short whatever the limit.
-- A worker starts a job a little after its claim, so `p_margin` records a slightly later time.
CREATE FUNCTION djbus_record_starts(
    p_name text, p_jobs bigint, p_shortest float8, p_longest float8, p_margin boolean
) RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    clock float8 := date_part('epoch', clock_timestamp());
    start_time float8 := clock + CASE WHEN p_margin THEN least(p_shortest * 0.05, 0.25) ELSE 0 END;
    entries jsonb;
    period float8;
BEGIN
    SELECT l.starts, greatest(l.per, p_longest) INTO entries, period
    FROM djbus_lock l WHERE l.name = p_name;
    entries := jsonb_path_query_array(
        coalesce(entries, '[]'), 'strict $[*] ? (@[1] > $since)',
        jsonb_build_object('since', clock - period)
    );
    start_time := greatest(start_time, (entries -> 0 -> 1)::float8);
    IF start_time - (entries -> 0 -> 0)::float8 < p_shortest / 100 THEN
        entries := jsonb_set(
            entries, '{0}',
            jsonb_build_array(entries -> 0 -> 0, start_time, (entries -> 0 -> 2)::bigint + p_jobs)
        );
    ELSE
        entries := jsonb_build_array(jsonb_build_array(start_time, start_time, p_jobs)) || entries;
    END IF;
    UPDATE djbus_lock l SET starts = entries, per = greatest(l.per, p_longest)
    WHERE l.name = p_name;
END
$$;
