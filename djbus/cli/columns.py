"""Rows of text in columns that fit the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_GAP = 2
_NARROWEST = 4
# A column of sentences is hard to read if it is narrower.
_FOR_NOTES = 45


def lay_out(
    rows: Sequence[Sequence[Text]], to_right: Sequence[bool], room: int, *, notes: bool
) -> Iterator[RenderableType]:
    """With `notes`, the first row has the headings."""
    widths = [max(max(cell.cell_len for cell in column), 1) for column in zip(*rows, strict=True)]
    below = notes and _needed([*widths[:-1], min(widths[-1], _FOR_NOTES)]) > room
    if below:
        widths.pop()
    elif notes:
        widths[-1] = min(widths[-1], room - _needed(widths[:-1]) - _GAP)
    widths = [min(width, room) for width in widths]
    while _needed(widths) > room and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    for index, row in enumerate(rows):
        grid = Table.grid()
        cells: list[Text | str] = []
        for width, right, cell in zip(widths, to_right, row, strict=False):
            if cells:
                grid.add_column(width=_GAP)
                cells.append("")
            grid.add_column(width=width, justify="right" if right else "left", overflow="fold")
            cells.append(cell)
        grid.add_row(*cells)
        yield grid
        if below and index and row[-1]:
            yield Padding(row[-1], (0, 0, 0, 2 * _GAP), expand=False)


def _needed(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)
