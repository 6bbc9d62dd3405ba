import os

import pytest

from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.store import claims, positions
from djbus.store.claims import Range
from djbus.store.fleet import processes

WHOLE_QUEUE = [Range("default", 0, positions.END)]


class Claimant:
    """A registered process that talks to the store as a worker does, one call at a time."""

    def __init__(self, name, lease):
        self.name = name
        self.lease = lease
        self.session = Session("test", Caller().schema())
        self.beat()

    def beat(self):
        me = processes.Registration(self.name, None, "worker", "host", os.getpid(), "abc123")
        return processes.beat(self.session, [me], self.lease)

    def claim_result(self, limit, ranges=WHOLE_QUEUE):
        [rows] = self.session.run(claims.request(self.name, limit, ranges))
        return claims.receive(self.name, rows)

    def claim(self, limit=1):
        return self.claim_result(limit).claims


@pytest.fixture
def claimant(transactional_db):
    made = []

    def make(name="a:1:x", lease=600):
        made.append(Claimant(name, lease))
        return made[-1]

    yield make
    for each in made:
        each.session.close()
