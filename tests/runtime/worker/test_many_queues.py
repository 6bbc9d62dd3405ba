"""A worker's choice of lanes, when there are many more than one claim takes."""

import random
from types import SimpleNamespace

from djbus.conf.patterns import QueuePatterns
from djbus.runtime.worker.cursors import Cursors
from djbus.store import positions


class Counting(Cursors):
    rankings = 0

    def _rank(self, lane):
        self.rankings += 1
        return super()._rank(lane)


def place(priority, serial):
    return positions.start_of((100 - priority) * 8 + 6) | serial


def claim(cursors, emptied, more=False):
    ranges, _ = cursors.to_claim()
    goes_on = ranges[emptied].start + 1 if more and emptied < len(ranges) else None
    result = {"exhausted_ranges": emptied, "next_position": goes_on, "watermark": 0, "paused": ()}
    cursors.claimed(ranges, SimpleNamespace(**result))


def test_work_of_choosing_lanes_is_in_proportion_to_their_number():
    def rankings(queues):
        cursors = Counting(QueuePatterns(["*"]))
        cursors.surveyed([(f"q{n}", place(0, n)) for n in range(queues)], from_head=True)
        while cursors:
            claim(cursors, 64)
        return cursors.rankings

    assert rankings(8000) < 4.5 * rankings(2000)


def test_lanes_come_in_the_order_of_their_rank_as_hints_and_claims_change_it():
    chance, cursors = random.Random(1), Cursors(QueuePatterns(["*"]))
    for _ in range(300):
        for _ in range(chance.randrange(12)):
            position = place(chance.randrange(2), chance.randrange(10**6))
            cursors.hint(f"q{chance.randrange(200)}", position)
        ranks = [cursors._rank(lane) for lane in cursors._best()]
        assert ranks == sorted(map(cursors._rank, cursors._open))[:64]
        claim(cursors, chance.randrange(4), more=True)
    assert len(cursors) > 64
