-- One result of `run_followups`, as `workflows/followups.py` reads it. By `kind`:
--
--     released, enqueued  The job `id` is at `place` in the queue `name`, or is due in `due_in` s.
--     passed              The job at `place` was locked, so a claim may have passed over it.
--     cancelled           The job `id` was cancelled.
--     discarded           The dead job `id` was discarded.
--     freed               The key `name` may have room for its waiters.
--     finished            The batch `id` has finished.
--     again               Work is left, to be tried in `due_in` seconds.
CREATE TYPE djbus_followup_result AS (kind text, id bigint, name text, place bigint, due_in float8);
