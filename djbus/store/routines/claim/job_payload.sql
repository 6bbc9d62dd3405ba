-- A job's payload: its own, or for a delivery that has none, that of its event.
-- Its caller has pinned the plans.
CREATE FUNCTION djbus_job_payload(p_payload text, p_event bigint) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(nullif(p_payload, ''), (
        SELECT djbus_delivery_payload(e.*) FROM djbus_publishedevent e WHERE e.id = p_event
    ), '');
END
$$;
