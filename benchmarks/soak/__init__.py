"""The soak: jobs of every kind, faults of every kind, and a check of the jobs' own ledger.

This package is also the Django app that its hosts run. `docs/soak.md` has the method.
"""
