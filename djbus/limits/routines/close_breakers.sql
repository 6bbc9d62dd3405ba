-- Close every breaker. One that is locked is skipped.
CREATE FUNCTION djbus_close_breakers() RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    DELETE FROM djbus_breaker
    WHERE id = ANY (ARRAY(SELECT id FROM djbus_breaker FOR UPDATE SKIP LOCKED));
END
$$;
