-- `order_turn` as a single value, for any caller.
CREATE FUNCTION djbus_order_holder(p_name text) RETURNS bigint
LANGUAGE plpgsql STABLE {pinned} AS $$
BEGIN
    RETURN (SELECT t.holder FROM djbus_order_turn(p_name) t);
END
$$;
