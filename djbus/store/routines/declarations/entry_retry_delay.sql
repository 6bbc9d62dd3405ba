-- The wait after that many failed enqueues of an entry: 5 s, doubling up to 5 min.
CREATE FUNCTION djbus_entry_retry_delay(failures integer) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$
    SELECT make_interval(secs => least(5 * 2 ^ least(failures - 1, 10), 300))
$$;
