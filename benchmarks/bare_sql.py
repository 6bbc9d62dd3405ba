"""The ceiling of a drain: djbus's own claim and completion, looped inside PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

from benchmarks.exceptions import TrialError
from benchmarks.trial import Trial
from djbus.db import routines

# As a worker does, it stores one batch and claims the next in one transaction, going on from
# where it stopped. No row leaves the server.
_LOOP = """
DO $$
DECLARE
    ids bigint[];
    claims integer[];
    micros bigint[];
    place bigint := 0;
    name text := 'bare-' || pg_backend_pid();
BEGIN
    LOOP
        IF ids IS NOT NULL THEN
            PERFORM djbus_finish_jobs('succeeded', ids, claims, micros, micros, NULL);
        END IF;
        EXIT WHEN place IS NULL;
        SELECT array_agg(c.id ORDER BY c.id) FILTER (WHERE c.task IS NOT NULL),
            array_agg(c.claim ORDER BY c.id) FILTER (WHERE c.task IS NOT NULL),
            array_agg(100) FILTER (WHERE c.task IS NOT NULL),
            min((c.summary ->> 'next_position')::bigint)
        INTO ids, claims, micros, place
        FROM djbus_claim(
            name, false, {batch}, 16777216, '{{default}}', ARRAY[place], ARRAY[1::bigint << 62],
            {batch}, {batch}, '{{}}', '{{}}'
        ) c;
        COMMIT;
    END LOOP;
    -- Those that the other session's claim had locked in passing, as their end was to be stored.
    LOOP
        SELECT array_agg(id ORDER BY id), array_agg(claim ORDER BY id), array_agg(100)
        INTO ids, claims, micros FROM djbus_job WHERE state = 'running' AND process = name;
        EXIT WHEN ids IS NULL;
        PERFORM djbus_finish_jobs('succeeded', ids, claims, micros, micros, NULL);
        COMMIT;
    END LOOP;
END
$$
"""


def rate(jobs: int, trial: Trial) -> float:
    """With one session for each of the entry's processes."""
    from djbus.runtime.worker.prefetch import MOST_JOBS_PER_CLAIM

    trial.fill(jobs)
    contender = trial.contender

    def loop(_: int) -> None:
        with psycopg.connect(contender.url, autocommit=True) as session:
            session.execute(routines.bind(_LOOP.format(batch=MOST_JOBS_PER_CLAIM)))

    began = time.monotonic()
    with ThreadPoolExecutor(contender.entry.processes) as pool:
        list(pool.map(loop, range(contender.entry.processes)))
    took = time.monotonic() - began
    if (done := contender.done()) != jobs:
        raise TrialError(f"Of {jobs:,} jobs, the store has {done:,} as done.")
    return jobs / took
