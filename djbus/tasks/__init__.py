"""Declaring and enqueueing tasks, and the one path by which any job runs."""
