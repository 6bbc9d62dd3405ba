"""The state of djbus's tables: vacuum, old snapshots and indexes."""
