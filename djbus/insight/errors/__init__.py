"""Errors in groups, by their messages."""
