-- Insert a job that has a unique key, and give null. If another job holds that key, keep or replace
-- that holder, and give its row. If the holder is not yet committed, this waits for its
-- transaction.
--
-- A holder that is unique until started stays locked, and so unclaimed, until the caller commits.
-- When it runs, it therefore sees whatever the caller wrote.
CREATE FUNCTION djbus_enqueue_unique(p_job djbus_job, p_on_conflict text) RETURNS record
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    holder record;
    rounds integer := 0;
BEGIN
    LOOP
        rounds := rounds + 1;
        -- ON CONFLICT with a target ignores the copy of the index that REINDEX CONCURRENTLY makes,
        -- and that copy raises in a race. So the first rounds name no target. The later ones do,
        -- because a conflict in another index would otherwise loop for ever.
        IF rounds <= 3 THEN
            INSERT INTO djbus_job ({job_columns}) VALUES ({p_job.job_columns})
            ON CONFLICT DO NOTHING;
        ELSE
            INSERT INTO djbus_job ({job_columns}) VALUES ({p_job.job_columns})
            ON CONFLICT (unique_key) WHERE unique_key IS NOT NULL DO NOTHING;
        END IF;
        IF FOUND THEN
            RETURN NULL;
        END IF;

        UPDATE djbus_job j SET
            -- A holder that waits for other jobs goes on waiting.
            state = CASE WHEN starts_with(j.waits_on, 'after:') THEN j.state ELSE p_job.state END,
            waits_on = CASE WHEN starts_with(j.waits_on, 'after:') THEN j.waits_on END,
            run_at = p_job.run_at, cause = NULL,
            position = CASE
                WHEN starts_with(j.waits_on, 'after:') THEN j.position
                WHEN p_job.state = 'ready' AND j.state = 'ready' AND j.waits_on IS NULL
                    AND (j.queue, j.priority) = (p_job.queue, p_job.priority) THEN j.position
                WHEN p_job.state = 'ready' AND j.crashes > 0
                    THEN djbus_queue_position(p_job.priority, 0, p_job.id)
                ELSE p_job.position END,
            task = p_job.task, queue = p_job.queue, priority = p_job.priority,
            payload = p_job.payload, event = p_job.event,
            overrides = p_job.overrides, facts = p_job.facts, labels = p_job.labels,
            max_attempts = greatest(p_job.max_attempts, j.attempts + 1), keep = p_job.keep,
            expires_at = p_job.expires_at, limits = p_job.limits, order_key = p_job.order_key,
            watcher = coalesce(j.watcher, p_job.watcher), unknown_since = NULL,
            on_failure = CASE WHEN j.on_failure ? 'fired' THEN j.on_failure ELSE p_job.on_failure END
        WHERE p_on_conflict = 'replace' AND j.unique_key = p_job.unique_key AND j.process IS NULL
        RETURNING {j.job_columns} INTO holder;
        EXIT WHEN FOUND;

        SELECT {j.job_columns} INTO holder FROM djbus_job j WHERE j.unique_key = p_job.unique_key;
        IF holder.process IS NULL AND holder.expires_at <= clock_timestamp() THEN
            -- The holder has expired and will never run, though no scheduler has ended it yet.
            UPDATE djbus_job j SET unique_key = NULL
            WHERE j.id = holder.id AND j.process IS NULL AND j.expires_at <= clock_timestamp();
            CONTINUE;
        ELSIF FOUND AND p_on_conflict <> 'raise' AND p_job.watcher IS NOT NULL
            AND holder.watcher IS NULL THEN
            UPDATE djbus_job j SET watcher = p_job.watcher
            WHERE j.id = holder.id AND j.unique_key = p_job.unique_key
            RETURNING {j.job_columns} INTO holder;
        ELSIF FOUND AND p_on_conflict <> 'raise' AND holder.limits ? 'until_started' THEN
            SELECT {j.job_columns} INTO holder FROM djbus_job j
            WHERE j.id = holder.id AND j.unique_key = p_job.unique_key FOR SHARE;
        END IF;
        -- A holder that was running when it should have been replaced may be waiting by now.
        EXIT WHEN FOUND AND (p_on_conflict <> 'replace' OR holder.process IS NOT NULL);
    END LOOP;
    RETURN holder;
END
$$;
