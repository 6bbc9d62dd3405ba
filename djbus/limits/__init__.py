"""Limits on when a job may start. All but uniqueness are decided at the claim."""
