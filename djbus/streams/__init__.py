"""Live streams: messages from any process to browsers, as server-sent events."""
