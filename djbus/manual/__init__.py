"""Calls of a task that a person types, in a form or a shell."""
