"""Recurring tasks: a job for each tick of a schedule."""
