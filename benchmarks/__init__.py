"""Measures djbus beside its peers on one private PostgreSQL. Start it with `./benchmarks/run`."""
