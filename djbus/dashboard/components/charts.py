"""The geometry of charts, in hundredths of the plot, so that they fit any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard.components import markup
from djbus.insight.base.wording import Phrase, amount
from djbus.insight.statistics import captions
from djbus.insight.statistics.reads import Timeline

_OUTCOMES = {
    "succeeded": (_("Succeeded"), "good"),
    "failed": (_("Failed, tried again"), "warn"),
    "dead": (_("Died"), "bad"),
    "dropped": (_("Cancelled, discarded or expired"), "quiet"),
}


class Line(NamedTuple):
    name: object
    tone: str
    values: Sequence[float | None]


def _text(value: float) -> str:
    """Not through the template, which would write a decimal comma in some languages."""
    return f"{value:.2f}"


def _ceiling(value: float) -> float:
    """The next round number, whose half is round too."""
    if value <= 0:
        return 2
    step = 10.0 ** math.floor(math.log10(value))
    return next(step * factor for factor in (1, 2, 4, 6, 8, 10) if step * factor >= value)


@dataclass(frozen=True)
class Chart:
    key: str
    title: str
    caption: Phrase
    figures: Timeline
    lines: Sequence[Line]
    show: Callable[[float], str]
    # Stacked bars, instead of lines.
    bars: bool = False

    def drawing(self) -> dict[str, Any]:
        columns = list(zip(*(line.values for line in self.lines), strict=True))
        combine: Callable[[list[float]], float] = sum if self.bars else max
        top = _ceiling(max(combine([value or 0 for value in column]) for column in columns))
        width = 100 / len(columns)
        times = [self._time(start) for start in self.figures.starts]
        table = [
            (time, [markup.DASH if value is None else self.show(value) for value in column])
            for time, column in zip(times, columns, strict=True)
        ]
        return {
            "scale": [self.show(top), self.show(top / 2), "0"],
            "times": [times[0], times[len(times) // 2], times[-1]],
            "bars": self._bars(columns, top, width) if self.bars else [],
            "paths": [] if self.bars else self._paths(top),
            "area": _path(self.lines[0].values, top, closed=True) if len(self.lines) == 1 else "",
            "width": _text(width),
            "bar_width": _text(width * 0.8),
            "hovers": [(_text(n * width), self._hover(*row)) for n, row in enumerate(table)],
            "releases": [
                (_text(self._place(one.at)), one.revision) for one in self.figures.releases
            ],
            "table": table[::-1],
        }

    def _paths(self, top: float) -> list[tuple[str, str]]:
        """A value without neighbours is drawn again, thick enough to be seen."""
        dots = [(f"{line.tone} bus-dot", _path(_alone(line.values), top)) for line in self.lines]
        return [*((line.tone, _path(line.values, top)) for line in self.lines), *dots]

    def _bars(self, columns: Sequence[Sequence[float | None]], top: float, width: float) -> Any:
        bars = []
        for index, column in enumerate(columns):
            floor = 100.0
            for line, value in zip(self.lines, column, strict=True):
                if value:
                    height = max(value / top * 100, 0.8)
                    floor -= height
                    bars.append((line.tone, *map(_text, ((index + 0.1) * width, floor, height))))
        return bars

    def _hover(self, time: str, cells: Sequence[str]) -> str:
        named = (f"{line.name}: {cell}" for line, cell in zip(self.lines, cells, strict=True))
        return "\n".join([time, *named])

    def _place(self, moment: datetime) -> float:
        window = self.figures.window
        seconds = (moment - self.figures.starts[0]).total_seconds()
        return min(seconds / (window.step * window.points) * 100, 100)

    def _time(self, moment: datetime) -> str:
        window = self.figures.window
        within_a_day = window.step * window.points <= 86_400
        return date_format(markup.local(moment), "H:i" if within_a_day else markup.day_and_time())


def of_outcomes(figures: Timeline) -> Chart:
    lines = [Line(*_OUTCOMES[name], counts) for name, counts in figures.outcomes.items()]
    caption = captions.outcomes(figures)
    return Chart("outcomes", gettext("Outcomes"), caption, figures, lines, amount, bars=True)


def _alone(values: Sequence[float | None]) -> list[float | None]:
    around = zip([None, *values[:-1]], values, [*values[1:], None], strict=True)
    return [value if before is None and after is None else None for before, value, after in around]


def _path(values: Sequence[float | None], top: float, *, closed: bool = False) -> str:
    """It breaks where there is no value. A lone value is a dot: a line with no length."""
    width, parts = 100 / len(values), []
    for missing, run in groupby(enumerate(values), key=lambda point: point[1] is None):
        points = [f"{(n + 0.5) * width:.2f},{98 - (value or 0) / top * 96:.2f}" for n, value in run]
        if not missing:
            floor = f"V100H{points[0].partition(',')[0]}Z" if closed else ""
            parts.append(f"M{points[0]}L{' '.join(points)}{floor}")
    return "".join(parts)


def sparkline(values: Sequence[float], label: str) -> SafeString:
    top = max(values) or 1
    return format_html(
        '<svg class="bus-spark bus-{}" viewBox="0 0 100 100" preserveAspectRatio="none" '
        'role="img"><title>{}</title><path class="bus-area" d="{}"/><path d="{}"/></svg>',
        "info" if any(values) else "quiet",
        label,
        _path(values, top, closed=True),
        _path(values, top),
    )
