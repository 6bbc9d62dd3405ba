"""From a call of a task to a row in the store."""
