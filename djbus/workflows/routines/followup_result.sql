-- One thing that came of `run_followups`; `workflows/followups.py` reads them. By `kind`:
-- "released" and "enqueued": the job `id` is at `place` in the queue `name`, or `due_in` seconds.
-- "passed": a claim may have passed over the job at that place, which was locked.
-- "cancelled": the job `id`. "freed": the key `name`. "finished": the batch `id`.
-- "again": something is left, to be tried in `due_in` seconds.
CREATE TYPE djbus_followup_result AS (kind text, id bigint, name text, place bigint, due_in float8);
