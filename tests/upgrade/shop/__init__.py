"""A project that every release can run. Only the new one has the tasks that take steps."""
