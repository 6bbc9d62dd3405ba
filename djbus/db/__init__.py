"""The two ways to the database: the caller's Django connection, and djbus's own."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

Rows = list[tuple[Any, ...]]


class Call(NamedTuple):
    """A call of one of the SQL routines in `store/routines/`."""

    routine: str
    arguments: Sequence[object] = ()

    def sql(self, schema: str) -> str:
        marks = ", ".join(["%s"] * len(self.arguments))
        return f"SELECT * FROM {schema.replace('%', '%%')}.djbus_{self.routine}({marks})"


class Link(Protocol):
    def run(self, *calls: Call) -> list[Rows]:
        """Run the calls in order, in one transaction, and give the rows of each."""
