"""Telling people of problems. `watch.py` finds them, and `sending.py` sends what is owed."""
