"""`stats`."""

from djbus.cli.subcommands import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import duration, number
from djbus.insight.health import shapes
from djbus.insight.statistics.reads import WINDOWS

_FIGURES = (">Attempts", ">Failures", ">Mean", ">Longest")


def _arguments(parser: Parser) -> None:
    parser.add_argument(
        "--period", default="1h", help=f"One of: {', '.join(WINDOWS)} (default 1h)."
    )


def _row(task: Shape) -> list[object]:
    mean, longest = task["mean_run_seconds"], task["longest_run_seconds"]
    times = ("-" if mean is None else duration(one, exact=True) for one in (mean, longest))
    return [task["task"], number(task["attempts"]), number(task["failures"]), *times]


def _run(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        figures = shapes.figures(snapshot, options.period)

    def show() -> None:
        for sentence in figures["summary"]:
            terminal.say(sentence)
        for title, name in (("Slowest tasks", "slowest"), ("Most failing tasks", "most_failing")):
            if figures[name]:
                terminal.say()
                terminal.table((title, *_FIGURES), map(_row, figures[name]))

    terminal.answer(figures, show)


SUBCOMMAND = Subcommand(
    "stats", "Sum up throughput, outcomes, and run and wait times.", _run, _arguments
)
