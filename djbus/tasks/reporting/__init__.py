"""Telling signals' receivers, the log and a tracer what happened to a job."""
