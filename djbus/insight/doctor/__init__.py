"""The examinations of `bus doctor`."""
