-- A number that is the same for error messages that differ only in their ids and numbers.
--
-- Set aside are, in this order: the row values that PostgreSQL quotes, mail addresses, each word
-- that has a digit (so UUIDs, hashes and dates too), and the length of a list of such words.
-- Readers rely on one digit being as good as another. Only the start of a long message counts.
CREATE FUNCTION djbus_message_fingerprint(message text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(left(btrim(regexp_replace(regexp_replace(regexp_replace(
        regexp_replace(
            left(message, 500) COLLATE "C", '(\)=|row contains )\([^\n]*\)', '\1#', 'g'
        ), '[\w.+-]+@[\w.-]*\w|[\w-]*[0-9][\w-]*', '#', 'g'
    ), '#([\s.,:/+''"]+#)+', '#', 'g'), '\s+', ' ', 'g')), 200), 0)
$$;
