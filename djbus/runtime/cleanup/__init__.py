"""Undoing what a job did to its thread and its database sessions, before the next job starts."""
