"""Batches, and what follows when a job that something waits for has ended."""
