-- Close every breaker.
CREATE FUNCTION djbus_forget_breakers_v1() RETURNS void LANGUAGE plpgsql {pinned} AS $$
BEGIN
    DELETE FROM djbus_breaker
    WHERE id = ANY (ARRAY(SELECT id FROM djbus_breaker FOR UPDATE SKIP LOCKED));
END
$$;
