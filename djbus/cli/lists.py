"""The flags that lists and their items share, and how their cells and pages are printed."""

from collections.abc import Callable, Sequence

from django.utils import timezone

from djbus.cli.subcommands import Options, argument
from djbus.cli.terminal import Terminal, Toned
from djbus.dashboard.components.markup import tone_of
from djbus.insight.base.paging import MOST_ROWS, PAGE_SIZE, Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.wording import CAP, Moment, duration, number

ID = argument("id", metavar="ID")
_ROWS = f"Rows on a page, up to {MOST_ROWS} (default {PAGE_SIZE})."
PAGING = (
    argument("--limit", _ROWS, metavar="N", default=PAGE_SIZE),
    argument("--page", "Which page (default 1).", metavar="N", default=1),
)


def badge(state: str) -> Toned:
    return Toned(state, tone_of(state))


def span(seconds: float | None) -> str:
    return "-" if seconds is None else duration(seconds)


def when(moment: Moment | None) -> str | None:
    if moment is None:
        return None
    local = timezone.localtime(moment.at) if timezone.is_aware(moment.at) else moment.at
    return f"{local:%Y-%m-%d %H:%M:%S %Z}".strip() + f" ({moment})"


def paging(options: Options) -> Paging:
    return Paging.read(options.page, options.limit)


def show(
    terminal: Terminal,
    page: Shape,
    headings: Sequence[str],
    row: Callable[[Shape], Sequence[object]],
    when_empty: str,
    *,
    notes: bool = True,
) -> None:
    """Print a page as a table, or as JSON with --json."""

    def as_table() -> None:
        if page["items"]:
            terminal.table(headings, map(row, page["items"]), notes=notes)
        elif page["page"] == 1:
            terminal.say(when_empty)
        say_place(terminal, page)

    terminal.answer(page, as_table)


def say_place(terminal: Terminal, page: Shape) -> None:
    first = (page["page"] - 1) * page["limit"] + 1
    last = first + len(page["items"]) - 1
    if page["page"] > 1 and not page["items"]:
        terminal.remark(f"Page {page['page']} is past the end.")
    elif page["has_more"] or page["page"] > 1:
        onward = f" Next: --page {page['page'] + 1}" if last < CAP else " Narrow the list for more."
        place = f"{number(first)} to {number(last)} of {page['total']}."
        terminal.remark(place + onward * page["has_more"])
