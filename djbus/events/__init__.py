"""The event bus: publishing, subscribing, and the outbox."""
