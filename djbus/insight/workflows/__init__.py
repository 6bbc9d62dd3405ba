"""Batches, and the graphs of jobs that wait for other jobs."""
