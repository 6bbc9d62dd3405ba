"""Published events, subscribers and outboxes."""
