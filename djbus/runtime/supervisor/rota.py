"""Whose turn it is. Every host works that out alike, from its peers and the notification.

If each hint woke every worker and every scheduler, each job would cost more with each host.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from djbus.store.fleet.peers import Peer

# A host whose worker had no room is passed over for this many seconds.
FULL_FOR = 1.0
# Notifications fall into this many lots, each of which has the hosts in an order of its own.
_LOTS = 256

Queues = frozenset[str]


class Rota:
    def __init__(self, supervisor: str) -> None:
        self._supervisor = supervisor
        self._full_until: dict[tuple[str, Queues], float] = {}
        self._peers: dict[str, Peer] = {}
        self._hosts: dict[Queues, frozenset[str]] = {}
        # Among the schedulers that have the same duties: this host's place, and their number.
        self.scheduler_place = (0, 1)

    @property
    def is_relied_on(self) -> bool:
        hosts = {one.supervisor for one in self._peers.values()}
        return self._supervisor in hosts and len(hosts) > 1

    def follow(self, peers: Sequence[Peer]) -> None:
        hosts = defaultdict(set)
        for one in peers:
            if one.queues is not None and one.hears:
                hosts[one.queues].add(one.supervisor)
        self._peers = {one.name: one for one in peers}
        self._hosts = {queues: frozenset(names) for queues, names in hosts.items()}
        self.scheduler_place = self._place_among([one for one in peers if one.queues is None])

    def pass_over(self, names: Iterable[str], now: float) -> None:
        """Each name is that of a worker that has no room, or of a supervisor that is draining."""
        for name in names:
            peers = self._peers
            if (worker := peers.get(name)) is None:
                self.follow([one for one in peers.values() if one.supervisor != name])
            elif worker.queues is not None:
                marks = {seat: until for seat, until in self._full_until.items() if until > now}
                self._full_until = marks | {(worker.supervisor, worker.queues): now + FULL_FOR}

    def rank(self, queues: Queues, payload: str, now: float) -> int | None:
        """How many hosts come before this one, of those whose workers serve the same queues.

        It is None if there are no turns to take, as this host is alone or all hosts are full.
        A hint may stand for held-back jobs of any queue, so what it names does not matter.
        """
        hosts = self._hosts.get(queues, frozenset())
        if self._supervisor not in hosts or len(hosts) == 1:
            return None
        order = _order(hosts, zlib.crc32(payload.encode()) % _LOTS)
        with_room = [one for one in order if self._full_until.get((one, queues), 0) <= now]
        if self._supervisor in with_room:
            return with_room.index(self._supervisor)
        return len(with_room) or None

    def _place_among(self, schedulers: list[Peer]) -> tuple[int, int]:
        """The newest lead, since a deploy stops the oldest, and those that hear go first."""
        own = next((one for one in schedulers if one.supervisor == self._supervisor), None)
        if own is None:
            return 0, 1
        alike = [one for one in schedulers if one.duties == own.duties]
        return sorted(alike, key=lambda one: not one.hears).index(own), len(alike)


@lru_cache(8 * _LOTS)
def _order(hosts: frozenset[str], lot: int) -> list[str]:
    """A host that joins or leaves moves no other, so lists of different ages mostly agree."""
    return sorted(hosts, key=lambda host: hashlib.blake2s(f"{lot} {host}".encode()).digest())
