-- A large site after a bad day: 10 queues, 50 tasks and one rare one, a label on every fifth job.
-- Ids rise with time, over a week. Written in SQL, as running the jobs would take several minutes.
CREATE TEMPORARY VIEW jobs AS
SELECT n AS id, now() - interval '7 days' * (1 - n / {total}.0) AS at,
    CASE WHEN n % 500000 = 7 THEN 'shop.tasks.rare' ELSE 'shop.tasks.task_' || n % 50 END AS task,
    'queue-' || n % 10 AS queue,
    '[[' || n || '],{{"email":"customer@example.com"}}]' AS payload,
    CASE WHEN n % 5 = 0 THEN jsonb_build_object('shop', (n % 9973)::text) END AS labels
FROM generate_series(1, {total}) n;
SELECT setval('djbus_job_id_seq', {total});

INSERT INTO djbus_declaration (digest, kind, key, definition, introduced_at, in_force)
SELECT kind || name, kind, 'shop.tasks.' || name, definition::jsonb, now(), true
FROM (SELECT 'task_' || n FROM generate_series(0, 49) n UNION ALL SELECT 'rare') tasks (name),
    (VALUES ('parameters', '{{"positional": ["order_id"]}}'), ('task', '{{}}')) d (kind, definition);

INSERT INTO djbus_finishedjob (
    id, enqueued_at, run_at, started_at, last_started_at, finished_at, claim, attempts,
    max_attempts, redrives, priority, task, queue, payload, labels, process, outcome
)
SELECT id, at, at, at, at, at + interval '40 ms', 1, 1, 5, 0, 0, task, queue, payload, labels,
    'web-1:100:abcdef', 'succeeded'
FROM jobs WHERE id <= {finished};

INSERT INTO djbus_deadjob (
    id, enqueued_at, run_at, started_at, last_started_at, finished_at, claim, attempts,
    max_attempts, redrives, priority, task, queue, payload, labels, process, cause, error_class,
    message, fingerprint
)
SELECT id, at, at, at, at, at + interval '1 min', 5, 5, 5, 0, 0, task, queue, payload, labels,
    'web-1:100:abcdef', 'exhausted', 'shop.errors.Error' || id % 3, 'No answer for order ' || id,
    djbus_message_fingerprint('No answer for order 1')
FROM jobs WHERE id > {finished} AND id <= {finished} + {dead};

INSERT INTO djbus_job (
    id, state, position, enqueued_at, run_at, claim, attempts, max_attempts, redrives, crashes,
    priority, task, queue, payload, labels
)
SELECT id, state, CASE WHEN state = 'ready' THEN djbus_queue_position(0, 3, id) END, at,
    CASE WHEN state = 'ready' THEN at ELSE at + interval '8 days' END, (state = 'retrying')::int,
    (state = 'retrying')::int, 5, 0, 0, 0, task, queue, payload, labels
FROM jobs, LATERAL (
    SELECT CASE WHEN id % 97 < 5 THEN 'retrying' WHEN id % 97 < 29 THEN 'scheduled' ELSE 'ready' END
) s (state)
WHERE id > {finished} + {dead};

INSERT INTO djbus_failedevent (
    job_id, claim, attempt, spent, redrives, started_at, failed_at, task, queue, error_class,
    message, traceback, process, revision
)
SELECT id, claim, attempts, true, 0, enqueued_at, enqueued_at, task, queue,
    'shop.errors.Error' || id % 3, 'No answer', repeat('  File "shop/tasks.py", line 1', 20),
    'web-1:100:abcdef', 'a1b2c3'
FROM (
    SELECT id, claim, attempts, enqueued_at, task, queue FROM djbus_deadjob
    UNION ALL SELECT id, claim, attempts, enqueued_at, task, queue FROM djbus_job WHERE claim > 0
) failed;

INSERT INTO djbus_process (
    id, supervisor, role, host, pid, revision, "group", queues, threads, ready, draining, lease,
    started_at, beat_at
)
SELECT 'web-' || n / 6 || ':' || n,
    CASE WHEN n % 6 > 0 THEN 'web-' || n / 6 || ':' || n / 6 * 6 END,
    CASE n % 6 WHEN 0 THEN 'supervisor' WHEN 1 THEN 'scheduler' ELSE 'worker' END, 'web-' || n / 6,
    n, 'a1b2c3', 'default', '["*"]', 8, true, false, interval '1 hour', now(), now()
FROM generate_series(0, 47) n;

UPDATE djbus_job j SET state = 'running', claim = 1, claimed_at = now(), process = (
    SELECT id FROM djbus_process WHERE role = 'worker' ORDER BY id OFFSET j.id % 32 LIMIT 1
)
WHERE id IN (SELECT id FROM djbus_job WHERE state = 'ready' ORDER BY id LIMIT 256);

CREATE TEMPORARY VIEW spans AS
SELECT span, date_bin(span * interval '1 s', now(), 'epoch') - n * span * interval '1 s' AS start
FROM (VALUES (60, 2 * 1440), (3600, 90 * 24)) kept (span, count), generate_series(0, count - 1) n;

INSERT INTO djbus_rollup (
    span, start, queue, task, succeeded, failed, dead, dropped, timed_runs, run_seconds, longest_run
)
SELECT span, start, 'queue-' || n % 10, 'shop.tasks.task_' || n, span / 10, n % 3, n % 2, 0,
    span / 10, span * n / 1000.0, n
FROM spans, generate_series(0, 49) n ORDER BY start;

INSERT INTO djbus_series (span, start, kind, bucket, value)
SELECT span, start, kind, bucket, span / 60
FROM spans, unnest(ARRAY['run', 'wait']) kind, generate_series(25, 74) bucket
UNION ALL SELECT span, start, 'peak', 0, 400 FROM spans WHERE span = 3600
UNION ALL SELECT span, start, 'depth', 0, 700000 FROM spans ORDER BY start;

-- Ten releases a day. The one that runs has broken every tenth task.
INSERT INTO djbus_release (at, revision)
SELECT now() - n * interval '144 min', CASE n WHEN 1 THEN 'a1b2c3' ELSE 'r' || n END
FROM generate_series(900, 1, -1) n;

INSERT INTO djbus_taskrevision (
    task, revision, first_at, last_at, succeeded, failed, first_attempts, first_failures,
    run_seconds, runs, latest
)
SELECT 'shop.tasks.task_' || n, revision, at, at + interval '144 min', 1000 - failed, failed, 1000,
    failed, 40, jsonb_build_object('45', 1000 - failed),
    to_jsonb(array_fill(CASE WHEN failed > 20 THEN -1 ELSE 45 END, ARRAY[200]))
FROM djbus_release, generate_series(0, 49) n,
    LATERAL (SELECT CASE WHEN revision = 'a1b2c3' AND n % 10 = 3 THEN 640 ELSE 20 END) f (failed);
