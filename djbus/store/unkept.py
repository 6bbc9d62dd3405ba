"""Telling a job with `keep=0` that has succeeded from one that was rolled back or dropped.

A success leaves no row. Nor does a rollback, nor a cancelled job once retention has passed. So the
job's result carries what is needed to rule those out, in whichever process it is used.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from djbus import conf
from djbus.db import Call
from djbus.db.caller import Caller


class Writer(NamedTuple):
    """The transaction that wrote a job's row, and the savepoint in it, which has an id too."""

    transaction: int
    savepoint: int


class Evidence(NamedTuple):
    job: int
    enqueued_at: datetime
    # None if the job is known to have been committed.
    writer: Writer | None


def uncommitted_writer(caller: Caller, job: int) -> Writer | None:
    """Who wrote the job, if that is the caller's own open transaction."""
    if not caller.in_transaction:
        return None
    [rows] = caller.run(Call("uncommitted_writer", [job]))
    return Writer(*rows[0]) if rows else None


def succeeded_if_gone(caller: Caller, jobs: Sequence[Evidence]) -> set[int]:
    """Ask before looking for the rows, or a job that commits in between would pass for gone."""
    if not jobs:
        return set()
    records = [(job, at.timestamp(), *(writer or ())) for job, at, writer in jobs]
    call = Call("succeeded_if_gone", [json.dumps(records), conf.current().keep_finished])
    return {job for (job,) in caller.run(call)[0]}
