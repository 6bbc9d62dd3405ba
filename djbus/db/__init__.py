"""The two ways to the database: the caller's Django connection, and djbus's own."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from djbus.db import routines

Rows = list[tuple[Any, ...]]


class Call(NamedTuple):
    """A call of one of the SQL routines, by the name of its file."""

    routine: str
    arguments: Sequence[object] = ()

    def sql(self, schema: str) -> str:
        marks = ", ".join(["%s"] * len(self.arguments))
        return f"SELECT * FROM {schema.replace('%', '%%')}.{routines.name(self.routine)}({marks})"


class Link(Protocol):
    def run(self, *calls: Call) -> list[Rows]:
        """Run the calls in order, in one transaction, and give the rows of each."""
