from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from benchmarks.exceptions import TrialError


@contextmanager
def held_snapshot(url: str) -> Iterator[None]:
    """Keep a transaction open, as a long report or a dump does, so vacuum can remove nothing."""
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        taken = connection.execute("SELECT pg_current_snapshot()::text").fetchone()
        yield
        if connection.execute("SELECT pg_current_snapshot()::text").fetchone() != taken:
            raise TrialError("The snapshot was not held to the end.")
