"""Deploy and recurring entries, and their runs."""
