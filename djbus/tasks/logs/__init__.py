"""Keeping what a job logs or prints."""
