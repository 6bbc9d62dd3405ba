"""The keys of limits: who holds each, and who waits."""
