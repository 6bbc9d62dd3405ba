-- The payload of a job that takes this event, as `tasks/serialization/tags.py` reads it. A delivery
-- stores no payload of its own unless an operator has edited it.
-- It has no SET clause, so that the planner inlines it.
CREATE FUNCTION djbus_delivery_payload(e {schema}.djbus_publishedevent) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT '[[{"__djbus__":["event",[' || to_json(e.event_id) || ',' || to_json(e.topic) || ','
        || e.payload || ',' || e.headers || ',' || extract(epoch FROM e.published_at) || ','
        || coalesce(to_json(e.replayed_from)::text, 'null') || ']]}],{}]'
$$;
