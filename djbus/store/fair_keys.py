"""Finding the fair keys that have ready jobs, and asking a claim for the jobs of some."""

from collections.abc import Sequence
from typing import NamedTuple

from djbus.db import Call, Link
from djbus.store import positions
from djbus.store.arrays import integers, texts


class KeySurvey(NamedTuple):
    """See the routine `survey_keys`."""

    found: list[tuple[str, int]]
    recent: int
    has_more: bool
    next_after: str | None
    watermark: int
    lap_seconds: float


class KeyScan(NamedTuple):
    """What a claim takes from one fair lane: up to `limit` jobs, from these keys in this order."""

    queue: str
    keys: Sequence[str]
    cursors: Sequence[int]
    counts: Sequence[int]
    limit: int
    # The position before which it stops.
    end: int = positions.END

    def arguments(self) -> list[object]:
        arrays = texts(self.keys), integers(self.cursors), integers(self.counts)
        return [self.queue, *arrays, self.limit, self.end]


class KeyScanResult(NamedTuple):
    # For each key that gave jobs: its index, how many, its next position and its weight.
    by_key: Sequence[tuple[int, int, int, float]]
    # Whether the scan stopped at the last of those keys, and so read none after it.
    is_full: bool


def survey(link: Link, queue: str, floor: int, after: str, limit: int, end: int) -> KeySurvey:
    [[(keys, places, *rest)]] = link.run(Call("survey_keys", [queue, floor, after, limit, end]))
    return KeySurvey(list(zip(keys or (), places or (), strict=True)), *rest)
