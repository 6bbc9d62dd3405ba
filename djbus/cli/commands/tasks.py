"""`tasks`: what each task declares, how it does, and which release made it worse."""

from djbus.cli import lists
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import duration, last_word, number, percent
from djbus.insight.statistics.reads import WINDOWS
from djbus.insight.tasks import shapes
from djbus.insight.tasks.reads import ORDERS

_FIGURES = (">Attempts", ">Failed", ">Mean")


@subcommand(
    "tasks",
    "List the tasks with their options and figures, or show one by revision.",
    argument("task", "A task's path, or the end of it.", metavar="TASK", nargs="?"),
    argument("--period", f"One of: {', '.join(WINDOWS)} (default 24h).", default="24h"),
    argument("--search", "Part of a task's path.", metavar="TEXT"),
    argument("--sort", f"One of: {', '.join(ORDERS)} (default attempts).", default="attempts"),
    argument("--reverse", "Sort the other way.", action="store_true"),
    *lists.PAGING,
)
def tasks(terminal: Terminal, options: Options) -> None:
    if options.task is not None:
        with reading() as snapshot:
            task = shapes.one(snapshot, options.task, options.period, with_payloads=True)
        terminal.answer(task, lambda: _show(terminal, task))
        return
    given = {name: getattr(options, name) for name in ("period", "search", "sort", "reverse")}
    with reading() as snapshot:
        page = shapes.page(snapshot, lists.paging(options), **given)
    headings = ("Task", "Queue", *_FIGURES, ">Longest", "Notes")
    empty = "No task matches." if options.search else "No task is declared. Start runbus."
    lists.show(terminal, page, headings, _row, empty)


def _seconds(value: float | None) -> str:
    return "-" if value is None else duration(value, exact=True)


def _figures(shape: Shape) -> list[str]:
    share = "-" if shape["failure_rate"] is None else percent(shape["failure_rate"])
    return [number(shape["attempts"]), share, _seconds(shape["mean_run_seconds"])]


def _options(task: Shape) -> str:
    written = ", ".join(f"{name}={text}" for name, text in task["options"].items())
    return written if task["declared"] else "No running code declares it."


def _row(task: Shape) -> list[object]:
    notes = " ".join([*map(str, task["reasons"]), _options(task)])
    longest = _seconds(task["longest_run_seconds"])
    return [task["task"], task["queue"] or "-", *_figures(task), longest, notes]


def _revision_row(one: Shape) -> list[object]:
    notes = {"running": one["running"], "fails more": one["fails_more"], "slower": one["slowdown"]}
    said = ", ".join(note for note, holds in notes.items() if holds)
    p95 = _seconds(one["p95_run_seconds"])
    return [one["revision"], one["released_at"], *_figures(one), p95, said]


def _error_row(one: Shape) -> list[object]:
    where = [last_word(one["error"]), ", ".join(one["revisions"]), one["newest_job"]]
    return [number(one["attempts"]), *where, one["message"]]


def _show(terminal: Terminal, task: Shape) -> None:
    attempts, failed, mean = _figures(task)
    terminal.facts(
        {
            "Task": task["task"],
            "Queue": task["queue"],
            "Options": _options(task) or None,
            f"Attempts in {task['period']}": attempts,
            "Failed": failed,
            "Mean run": mean,
            "Longest run": _seconds(task["longest_run_seconds"]),
        }
    )
    for reason in task["reasons"]:
        terminal.say()
        terminal.say(reason)
    if task["revisions"]:
        terminal.say()
        headings = ("Revision", "Released", *_FIGURES, ">p95", "Notes")
        terminal.table(headings, map(_revision_row, task["revisions"]))
    if task["errors"]:
        terminal.say()
        titles = (">Attempts", "Error", "Revisions", ">Newest job", "Message")
        terminal.table(titles, map(_error_row, task["errors"]), notes=True)
