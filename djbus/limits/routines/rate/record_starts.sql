-- Add these jobs to the starts of their rate keys, which the caller has locked. Starts are kept
-- newest first, as [first time, last time, how many]. Those within a hundredth of the period share
-- an entry and count from the last of them, so the list is short whatever the limit.
-- With `p_margin` they count from `start_margin` later. Its caller has pinned the plans.
CREATE FUNCTION djbus_record_starts(p_jobs djbus_admitted_job[], p_margin boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    clock float8 := date_part('epoch', clock_timestamp());
BEGIN
    UPDATE djbus_lock l SET per = greatest(l.per, k.longest), starts = CASE
        WHEN l.starts IS NULL THEN jsonb_build_array(jsonb_build_array(k.at, k.at, k.jobs))
        ELSE (
            SELECT CASE WHEN latest.at - (entries -> 0 -> 0)::float8 < k.shortest / 100
                THEN jsonb_set(entries, '{0}', jsonb_build_array(
                    entries -> 0 -> 0, latest.at, (entries -> 0 -> 2)::bigint + k.jobs
                ))
                ELSE jsonb_build_array(jsonb_build_array(latest.at, latest.at, k.jobs)) || entries
            END
            FROM jsonb_path_query_array(
                l.starts, 'strict $[*] ? (@[1] > $since)',
                jsonb_build_object('since', clock - greatest(l.per, k.longest))
            ) entries, LATERAL (SELECT greatest(k.at, (entries -> 0 -> 1)::float8)) latest (at)
        ) END
    FROM (
        -- A join by name could read the whole table.
        SELECT (SELECT held.ctid FROM djbus_lock held WHERE held.name = job.rate_key) AS address,
            count(*) AS jobs, min(job.per) AS shortest, max(job.per) AS longest,
            clock + CASE WHEN p_margin THEN djbus_start_margin(min(job.per)) ELSE 0 END AS at
        FROM unnest(p_jobs) job WHERE job.rate_key IS NOT NULL GROUP BY job.rate_key
    ) k WHERE l.ctid = k.address;
END
$$;
