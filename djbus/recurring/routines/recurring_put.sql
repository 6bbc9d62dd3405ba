-- Make or replace an entry. One that is new, or changed in more than its description and labels,
-- starts from now. It is due at once, so that a scheduler works out its first tick.
-- Gives "written" or "same". `p_digest` is null for `djbus.schedule`, which cannot replace an entry
-- of the settings: then it gives "declared".
CREATE FUNCTION djbus_recurring_put(p_key text, p_digest text, p_definition jsonb)
RETURNS text LANGUAGE plpgsql {pinned} AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    -- Code that schedules at every save should neither lock the entry nor cut a back-off short.
    PERFORM FROM djbus_recurringtask t
    WHERE t.key = p_key AND t.definition = p_definition AND t.digest IS NOT DISTINCT FROM p_digest;
    IF FOUND THEN
        RETURN 'same';
    END IF;
    INSERT INTO djbus_recurringtask AS t (
        key, digest, definition, cursor, due_at, ahead, disabled_by, failures, error
    ) VALUES (p_key, p_digest, p_definition, moment, moment, '0', '', 0, '')
    -- `enqueue_unique` says why no target is named.
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN 'written';
    END IF;
    PERFORM FROM djbus_recurringtask t WHERE t.key = p_key FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        -- The entry was deleted just after the insert had met it.
        RETURN djbus_recurring_put(p_key, p_digest, p_definition);
    END IF;
    UPDATE djbus_recurringtask t SET
        digest = p_digest, definition = p_definition, failures = 0, error = '',
        due_at = CASE WHEN t.disabled_at IS NULL THEN moment END,
        cursor = CASE
            WHEN (t.definition - 'description') #- '{call,labels}'
                = (p_definition - 'description') #- '{call,labels}' THEN t.cursor
            ELSE greatest(t.cursor, moment + t.ahead) END
    WHERE t.key = p_key AND (p_digest IS NOT NULL OR t.digest IS NULL);
    RETURN CASE WHEN FOUND THEN 'written' ELSE 'declared' END;
END
$$;
