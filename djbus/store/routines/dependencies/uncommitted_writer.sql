-- If the caller's own transaction wrote this job, give its id and that of the savepoint which did.
-- A row has only the low 32 bits of an id, so the whole is counted from the transaction's.
CREATE FUNCTION djbus_uncommitted_writer(p_id bigint)
RETURNS TABLE (own bigint, writer bigint) LANGUAGE plpgsql {pinned} AS $$
DECLARE
    own_id xid8 := pg_current_xact_id_if_assigned();
BEGIN
    own := own_id::text;
    SELECT own + age(own_id::xid) - age(j.xmin) INTO writer FROM djbus_job j WHERE j.id = p_id;
    IF writer >= own THEN
        IF pg_xact_status(writer::text::xid8) = 'in progress' THEN
            RETURN NEXT;
        END IF;
    END IF;
EXCEPTION WHEN invalid_parameter_value THEN
    -- The id of a row that is billions of transactions old may seem to lie in the future.
    RETURN;
END
$$;
