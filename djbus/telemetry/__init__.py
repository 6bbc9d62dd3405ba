"""Metrics, probes and traces."""
