"""What migrations do beside Django's own operations."""
