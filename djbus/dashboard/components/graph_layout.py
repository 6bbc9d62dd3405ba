"""Where each part of a graph goes. Pure.

Heights are in pixels and widths in hundredths, so a narrow page squeezes the boxes, not their text.
"""

from collections import defaultdict
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

from djbus.insight.workflows.graphs import BREADTH, Fold, Graph, Node

BOX_HEIGHT = 62
_GAP = 30
_COLUMN = 220
# An edge that passes rows runs down one of these, beside the boxes.
_LANES = (98.0, 2.0, 99.5, 0.5)
_MARGIN = 3.0


class Box(NamedTuple):
    item: Node | Fold
    middle: float
    width: float
    top: int

    @property
    def left(self) -> float:
        return self.middle - self.width / 2

    @property
    def bottom(self) -> int:
        return self.top + BOX_HEIGHT


class Drawing(NamedTuple):
    width: int
    height: int
    # From the top, and from the left.
    boxes: list[Box]
    paths: list[str]
    # The boxes at which an edge ends.
    arrows: list[Box]


def arrange(graph: Graph) -> Drawing:
    rows = _rows(graph)
    columns = max(map(len, rows))
    pitch = (100 - 2 * _MARGIN) / columns
    boxes: list[Box] = []
    of_job: dict[int, Box] = {}

    def place(item: Node | Fold) -> tuple[bool, float, int]:
        """Under the jobs that it comes after, so that few edges cross."""
        if isinstance(item, Fold):
            return True, 0, 0
        above = [of_job[a].middle for a, b in graph.edges if b == item.id]
        return False, fmean(above or [50]), item.id

    for index, row in enumerate(rows):
        for column, item in enumerate(sorted(row, key=place)):
            middle = 50 + (column - (len(row) - 1) / 2) * pitch
            boxes.append(Box(item, middle, pitch - 1.5, index * (BOX_HEIGHT + _GAP)))
            if isinstance(item, Node):
                of_job[item.id] = boxes[-1]

    edges = [(of_job[a], of_job[b]) for a, b in graph.edges]
    for box in boxes:
        if isinstance(box.item, Fold):
            edges += [(of_job[job], box) for job in box.item.above]
            edges += [(box, of_job[job]) for job in box.item.below if of_job[job].top > box.top]
    far = [box for box in boxes if any(a is box and b.top > a.bottom + _GAP for a, b in edges)]
    paths = [_path(a, b, _LANES[far.index(a) % len(_LANES)] if a in far else 0) for a, b in edges]
    arrows = [box for box in boxes if any(b is box for _, b in edges)]
    return Drawing(columns * _COLUMN + 40, boxes[-1].bottom, boxes, paths, arrows)


def _rows(graph: Graph) -> list[list[Node | Fold]]:
    """Each job is on its level, or as far below it as its dependencies push it."""
    before = {job: [a for a, b in graph.edges if b == job] for job in sorted(graph.nodes)}
    rows: dict[int, list[Node | Fold]] = defaultdict(list)
    row_of: dict[int, int] = {}
    for job in TopologicalSorter(before).static_order():
        row = max([graph.levels[job], *(row_of[one] + 1 for one in before[job])])
        while len(rows[row]) >= BREADTH:
            row += 1
        rows[row].append(graph.nodes[job])
        row_of[job] = row
    for fold in graph.folds:
        rows[max([fold.level, *(row_of[job] + 1 for job in fold.above)])].append(fold)
    return [rows[row] for row in sorted(rows)]


def _path(start: Box, end: Box, lane: float) -> str:
    path = f"M{start.middle:.2f} {start.bottom}"
    if end.top == start.bottom + _GAP:
        return path + _bend(start.middle, end.middle, start.bottom)
    last = end.top - _GAP
    return f"{path}{_bend(start.middle, lane, start.bottom)}V{last}{_bend(lane, end.middle, last)}"


def _bend(start: float, end: float, top: int) -> str:
    """Across the gap between two rows, ending straight for the arrow's head."""
    return f"C{start:.2f} {top + 16} {end:.2f} {top + 6} {end:.2f} {top + _GAP - 6}v6"
