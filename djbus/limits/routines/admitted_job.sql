-- A job that its keys let in. `is_claimable` if the caller may have it; `is_eager` if it must then
-- start at once. `keeps` is the key on which it keeps its place if it is woken instead.
CREATE TYPE djbus_admitted_job AS (
    id bigint, address tid, queue text, priority smallint, place bigint, is_blocked boolean,
    is_claimable boolean, is_eager boolean, slot integer, rate text, per float8, keeps text
);
