"""A task that takes any limit, and a worker that comes to all its jobs."""

import djbus
from tests.insight import fleet


@djbus.task
def keyed():
    pass


def slots(size, key="shop:7", **options):
    return keyed.using(concurrency=djbus.Concurrency(size, key=key, **options))


def park():
    """Gives the claims of the jobs that fit. The others are blocked."""
    return fleet.claim(fleet.worker(threads=100), 100)
