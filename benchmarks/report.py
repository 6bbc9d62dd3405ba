"""Figures and targets as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        widths = [max(3, *map(len, cells)) for cells in zip(self.columns, *self.rows, strict=True)]
        lines = [
            "| " + " | ".join(map(str.ljust, row, widths)) + " |"
            for row in (self.columns, ["-" * width for width in widths], *self.rows)
        ]
        return "\n".join([f"## {self.title}", "", *lines, ""])


@dataclass(frozen=True)
class Target:
    name: str
    wanted: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    targets: list[Target] = field(default_factory=list)
    # An SVG document.
    chart: str | None = None


@dataclass(frozen=True)
class Ratio:
    """Of trials that ran in turn: the median of the pairs' ratios, and their spread."""

    median: float
    least: float
    most: float

    @classmethod
    def of(cls, ours: Iterable[float], theirs: Iterable[float]) -> "Ratio":
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        return cls(statistics.median(ratios), min(ratios), max(ratios))

    def __str__(self) -> str:
        return f"{self.median:,.2f}x ({self.least:,.2f} to {self.most:,.2f})"


def verdicts(targets: Sequence[Target]) -> Table:
    rows = [[t.name, t.wanted, t.measured, "met" if t.met else "MISSED"] for t in targets]
    return Table("Targets", ["target", "wanted", "measured", "verdict"], rows)


def times(numerator: float | None, denominator: float | None) -> str:
    """A ratio, or a blank where one side was not part of the run."""
    if numerator is None or denominator is None:
        return ""
    return f"{numerator / denominator:,.2f}x"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.2f} ms"
