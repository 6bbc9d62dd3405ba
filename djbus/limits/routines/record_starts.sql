-- Add to the starts of a rate key, which the caller has locked. They are kept newest first, as
-- [first, last, how many]. Those within a hundredth of the period share an entry and count from
-- the last of them, so the list is short whatever the limit.
-- A job starts a little after its claim, so for a real worker the time is put that much later.
CREATE FUNCTION djbus_record_starts(
    p_name text, p_jobs bigint, p_shortest float8, p_longest float8, p_margin boolean
) RETURNS void LANGUAGE plpgsql {pinned} AS $$
DECLARE
    present float8 := date_part('epoch', clock_timestamp());
    stamp float8 := present + CASE WHEN p_margin THEN least(p_shortest * 0.05, 0.25) ELSE 0 END;
    kept jsonb;
    per float8;
BEGIN
    SELECT l.starts, greatest(l.per, p_longest) INTO kept, per
    FROM djbus_lock l WHERE l.name = p_name;
    kept := jsonb_path_query_array(
        coalesce(kept, '[]'), 'strict $[*] ? (@[1] > $since)',
        jsonb_build_object('since', present - per)
    );
    stamp := greatest(stamp, (kept -> 0 -> 1)::float8);
    IF stamp - (kept -> 0 -> 0)::float8 < p_shortest / 100 THEN
        kept := jsonb_set(
            kept, '{0}', jsonb_build_array(kept -> 0 -> 0, stamp, (kept -> 0 -> 2)::bigint + p_jobs)
        );
    ELSE
        kept := jsonb_build_array(jsonb_build_array(stamp, stamp, p_jobs)) || kept;
    END IF;
    UPDATE djbus_lock l SET starts = kept, per = greatest(l.per, p_longest) WHERE l.name = p_name;
END
$$;
