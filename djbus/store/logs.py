"""Storing what attempts have logged."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from djbus.db import Call, Link
from djbus.store.claims import Claim


class LogRow(NamedTuple):
    # For each job of the call: its id, its claim number, its attempt and its redrives.
    runs: list[tuple[int, int, int, int]]
    claimed_at: str
    written: int
    left_out: int
    lines: str

    @classmethod
    def of(cls, claim: Claim, lines: str, written: int, left_out: int) -> "LogRow":
        jobs = claim.members or (claim,)
        runs = [(job.id, job.number, job.attempt, job.past.redrives) for job in jobs]
        return cls(runs, claim.receipt.claimed_at.isoformat(), written, left_out, lines)


def request(rows: Iterable[LogRow]) -> Call:
    """Its one row is the SQLSTATE and the message of what kept the logs from being stored."""
    return Call("store_logs", [json.dumps(list(rows), separators=(",", ":"))])


def sweep(link: Link, above: int) -> int:
    """Delete some logs whose jobs are gone, from this id on. Gives the next `above`, or 0."""
    [[(cursor,)]] = link.run(Call("sweep_logs", [above]))
    return int(cursor)
