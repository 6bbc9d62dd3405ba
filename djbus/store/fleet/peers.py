"""The processes of the fleet that take turns at hints and at a scheduler's duties."""

from typing import NamedTuple

from djbus.db import Call, Rows

REQUEST = Call("peers")


class Peer(NamedTuple):
    name: str
    supervisor: str
    # A worker's queue patterns, or None for a scheduler.
    queues: frozenset[str] | None
    # Schedulers that have the same digest here can stand in for each other.
    duties: str
    # Notifications reach its host.
    hears: bool


def receive(rows: Rows) -> list[Peer]:
    """The peers, newest first."""
    return [
        Peer(name, supervisor, None if queues is None else frozenset(queues), duties, hears)
        for name, supervisor, queues, duties, hears in rows
    ]
