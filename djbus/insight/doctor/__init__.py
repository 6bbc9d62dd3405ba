"""The examinations of `bus doctor`, one to a file."""
