-- A job that its keys let in. `is_claimable` says that the caller of `admit` may claim it.
-- If it is woken instead, its place is kept on the key `kept_on`.
CREATE TYPE djbus_admitted_job AS (
    id bigint, address tid, queue text, priority smallint, place bigint, is_blocked boolean,
    is_claimable boolean, must_start_now boolean, slot integer, rate_key text, per float8,
    kept_on text
);
