"""The table that the items are inserted into, which also tells the sizes of their chunks."""

from typing import NamedTuple

from benchmarks import work
from benchmarks.exceptions import TrialError
from benchmarks.trial import Trial

TABLE = (
    "CREATE TABLE account (id integer PRIMARY KEY, name text NOT NULL, balance integer NOT NULL)"
)
_SIZES = f"""
    SELECT count(*), round(sum(1.0 / balance))::integer, min(balance), max(balance),
        avg((balance = {work.CHUNK})::integer)::float8
    FROM account GROUP BY name ORDER BY name
"""


class Sizes(NamedTuple):
    items: float
    chunks: float
    smallest: float
    largest: float
    # The part of the items that were in a full chunk.
    full: float


def sizes(trial: Trial, items: int) -> list[Sizes]:
    """For each task, once every item is known to have its row."""
    found = [Sizes(*row) for row in trial.contender.database.execute(_SIZES)]
    if (rows := sum(one.items for one in found)) != items:
        raise TrialError(f"{items:,} items ran, but the table has {rows:,} rows.")
    return found
