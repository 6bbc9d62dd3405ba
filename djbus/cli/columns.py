"""A table that fits the terminal. Rich's own would split or cut the words that do not fit."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

Row = Sequence[Text]

_GAP = 2
# A phrase up to this long, such as "21 s ago", stays on one line.
_SHORT = 12
# A column of sentences is hard to read if it is narrower.
_FOR_NOTES = 45


def headed(
    titles: Row, rows: Sequence[Row], to_right: Sequence[bool], room: int, *, notes: bool
) -> Iterator[RenderableType]:
    """Columns that do not fit go below their row, as an id that is split cannot be copied."""
    columns = list(zip(titles, *rows, strict=True))
    widths = [max(cell.cell_len for cell in column) for column in columns]
    least = [
        min(width, room, max(_SHORT, *map(_longest_word, column)))
        for width, column in zip(widths, columns, strict=True)
    ]
    if notes:
        least[-1] = min(widths[-1], _FOR_NOTES)
        # Sentences get only the room that the other columns can spare whole.
        if _needed([*widths[:-1], least[-1]]) <= room:
            widths[-1] = min(widths[-1], room - _needed(widths[:-1]) - _GAP)
        else:
            least[-1] = room
    kept = max(n for n in range(1, len(least) + 1) if _needed(least[:n]) <= room)
    widths = _narrowed(widths[:kept], least[:kept], room)
    yield _grid(titles, widths, to_right)
    for row in rows:
        yield _grid(row, widths, to_right)
        for below in _left_over(titles[kept:], row[kept:], notes):
            yield Padding(below, (0, 0, 0, 2 * _GAP), expand=False)


def _left_over(titles: Row, cells: Row, notes: bool) -> Iterator[Text]:
    named = zip(titles[:-1] if notes else titles, cells, strict=False)
    if pairs := [Text.assemble((f"{title}: ", "dim"), cell) for title, cell in named if cell]:
        yield Text(" " * _GAP).join(pairs)
    if notes and cells and cells[-1]:
        yield cells[-1]


def _grid(row: Row, widths: Sequence[int], to_right: Sequence[bool]) -> Table:
    grid = Table.grid()
    cells: list[Text | str] = []
    for width, right, cell in zip(widths, to_right, row, strict=False):
        if cells:
            grid.add_column(width=_GAP)
            cells.append("")
        grid.add_column(width=width, justify="right" if right else "left", overflow="fold")
        cells.append(cell)
    grid.add_row(*cells)
    return grid


def _longest_word(cell: Text) -> int:
    return max(map(cell_len, cell.plain.split()), default=0)


def _narrowed(widths: Sequence[int], least: Sequence[int], room: int) -> list[int]:
    """Narrow the widest columns first, until all fit or none can give way."""
    left = [min(width, room) for width in widths]
    while _needed(left) > room and (able := [n for n, one in enumerate(left) if one > least[n]]):
        left[max(able, key=left.__getitem__)] -= 1
    return left


def _needed(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)
