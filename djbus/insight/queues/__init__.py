"""Queues: their counts, their pauses and what holds each up."""
