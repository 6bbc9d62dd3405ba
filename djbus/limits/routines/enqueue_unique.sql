-- Insert a job that has a unique key, and give null. If another job holds that key, keep or replace
-- that holder, and give its row. If the holder is not yet committed, this waits for its
-- transaction.
--
-- A holder that is unique until started stays locked, and so unclaimed, until the caller commits.
-- When it runs, it therefore sees whatever the caller wrote.
--
-- A holder that runs, or has steps, cannot be replaced. So the job is inserted as its *successor*,
-- and its own row is given.
-- The successor takes the key, so later calls meet it, and it waits for the holder
-- as a dependant does, which is how release 0.1.0 runs it. But its `dependencies` is 0: see
-- `detach_successors`. The holder keeps the key with a tab and its id added, which no other key can
-- be.
CREATE FUNCTION djbus_enqueue_unique(p_job djbus_job, p_on_conflict text) RETURNS record
LANGUAGE plpgsql {pinned} AS $$
DECLARE
    holder record;
    predecessor bigint;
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
            SELECT j.id INTO predecessor FROM djbus_job j
            WHERE j.unique_key > p_job.unique_key || E'\t'
                AND j.unique_key < p_job.unique_key || E'\n'
            ORDER BY j.unique_key LIMIT 1;
            IF NOT FOUND THEN
                RETURN NULL;
            END IF;
            -- A successor has ended before the job that it waited for, which gets the key back.
            DELETE FROM djbus_job j WHERE j.id = p_job.id;
            UPDATE djbus_job j SET unique_key = p_job.unique_key WHERE j.id = predecessor;
            CONTINUE;
        END IF;

        UPDATE djbus_job j SET
            -- A holder that waits for other jobs goes on waiting.
            state = CASE WHEN starts_with(j.waits_on, 'after:') THEN j.state ELSE p_job.state END,
            waits_on = CASE WHEN starts_with(j.waits_on, 'after:') THEN j.waits_on END,
            run_at = p_job.run_at, cause = NULL,
            position = CASE
                WHEN starts_with(j.waits_on, 'after:') THEN j.position
                WHEN p_job.state = 'ready' AND j.state = 'ready' AND j.waits_on IS NULL
                    AND (j.queue, j.priority) = (p_job.queue, p_job.priority)
                    AND j.limits -> 'fair' IS NOT DISTINCT FROM p_job.limits -> 'fair' THEN j.position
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
            AND NOT EXISTS (SELECT FROM djbus_step s WHERE s.job_id = j.id OFFSET 0)
        RETURNING {j.job_columns} INTO holder;
        EXIT WHEN FOUND;

        SELECT {j.job_columns} INTO holder FROM djbus_job j WHERE j.unique_key = p_job.unique_key;
        IF holder.process IS NULL AND holder.expires_at <= clock_timestamp() THEN
            -- The holder has expired and will never run, though no scheduler has ended it yet.
            UPDATE djbus_job j SET unique_key = NULL
            WHERE j.id = holder.id AND j.process IS NULL AND j.expires_at <= clock_timestamp();
            CONTINUE;
        ELSIF FOUND AND p_on_conflict = 'replace' THEN
            UPDATE djbus_job j SET unique_key = j.unique_key || E'\t' || j.id
            WHERE j.id = holder.id AND j.unique_key = p_job.unique_key AND (
                concat(j.process) <> ''
                OR EXISTS (SELECT FROM djbus_step s WHERE s.job_id = j.id OFFSET 0)
            );
            -- The holder may have ended by now, or be waiting again.
            CONTINUE WHEN NOT FOUND;
            p_job.state := 'blocked';
            p_job.waits_on := 'after:' || holder.id;
            p_job.position := 0;
            p_job.dependencies := 0;
            INSERT INTO djbus_dependency (job_id, rank, needs) VALUES (p_job.id, 0, holder.id);
            INSERT INTO djbus_job AS j ({job_columns}) VALUES ({p_job.job_columns})
            RETURNING {j.job_columns} INTO holder;
        ELSIF FOUND AND p_on_conflict <> 'raise' AND p_job.watcher IS NOT NULL
            AND holder.watcher IS NULL THEN
            UPDATE djbus_job j SET watcher = p_job.watcher
            WHERE j.id = holder.id AND j.unique_key = p_job.unique_key
            RETURNING {j.job_columns} INTO holder;
        ELSIF FOUND AND p_on_conflict <> 'raise' AND holder.limits ? 'until_started' THEN
            SELECT {j.job_columns} INTO holder FROM djbus_job j
            WHERE j.id = holder.id AND j.unique_key = p_job.unique_key FOR SHARE;
        END IF;
        CONTINUE WHEN NOT FOUND;
        EXIT WHEN p_job.batch IS NULL OR p_on_conflict = 'raise' OR holder.batch = p_job.batch;
        -- The lock keeps the holder from ending before it has joined the batch.
        SELECT {j.job_columns} INTO holder FROM djbus_job j
        WHERE j.id = holder.id AND j.unique_key = p_job.unique_key FOR NO KEY UPDATE;
        EXIT WHEN FOUND;
    END LOOP;
    IF p_job.batch IS NOT NULL AND p_on_conflict <> 'raise' THEN
        PERFORM djbus_adopt_member(p_job.batch, holder.id, holder.batch);
    END IF;
    RETURN holder;
END
$$;
