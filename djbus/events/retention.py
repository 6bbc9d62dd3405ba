"""Deleting old events."""

from djbus.db import Call, Link

_BATCH = 2000


def prune(link: Link, keep: float) -> bool:
    """Of one batch of old events, delete those with no job left. True if there are more."""
    [[(seen,)]] = link.run(Call("prune_events", [keep, _BATCH]))
    return bool(seen >= _BATCH)
