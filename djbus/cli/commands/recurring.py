from djbus.cli import lists
from djbus.cli.commands import entries
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.entries.shapes import recurring_page

_HEADINGS = ("Key", "Status", "Last run", "Runs", "Schedule")


def _arguments(parser: Parser) -> None:
    parser.add_argument("--search", metavar="TEXT", help="Part of a key.")
    lists.add_paging(parser)


def _row(entry: Shape) -> list[object]:
    last = entry["last_run"]
    error = f" Last error: {entry['message']}" if entry["message"] else ""
    return [
        entry["key"],
        lists.badge(entry["status"]),
        f"{last['state']}, {last['at']}" if last else "-",
        entry["call"],
        f"{entry['schedule']}. {entry['reason']}{error}",
    ]


def _list(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = recurring_page(snapshot, options.search, lists.paging(options), with_payloads=True)
    none = "No recurring task matches." if options.search else "No recurring task is declared."
    lists.show(terminal, page, _HEADINGS, _row, none)
    if lacking := page["not_yet_declared"]:
        terminal.remark(f"No runbus has declared these yet: {', '.join(lacking)}. Restart runbus.")


RECURRING = Subcommand(
    "recurring",
    "List the recurring tasks, and run, disable or enable one.",
    _list,
    _arguments,
    below=entries.below("recurring", "Make one extra job now. The schedule stays as it is."),
)
