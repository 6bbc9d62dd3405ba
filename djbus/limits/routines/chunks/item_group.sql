-- The second column of the index `djbus_job_items`, which is equal for items that may share a chunk.
-- Items that have failed or crashed keep to their like, so that they take no new item with them.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_item_group(limits jsonb, crashes smallint) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT (limits ->> 'chunk') || ' ' || coalesce(limits ->> 'chunk_most', '') || ' '
        || crashes::text
$$;
