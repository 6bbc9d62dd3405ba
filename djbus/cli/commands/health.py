"""`status`, `doctor`, `stats` and `activity`: how the bus as a whole is doing."""

from djbus.cli import lists
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import duration, number
from djbus.insight.doctor import report
from djbus.insight.health import shapes
from djbus.insight.statistics.reads import WINDOWS


@subcommand(
    "status",
    "Say whether anything is wrong, and what.",
    argument("--strict", "Exit with 3 if degraded, too.", action="store_true"),
)
def status(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        found = shapes.status(snapshot)
    verdict = found["verdict"]

    def show() -> None:
        terminal.say("Verdict:", lists.badge(verdict))
        terminal.grid(["  -", reason] for reason in found["reasons"])
        terminal.say()
        terminal.grid([card["title"], card["shown"], card["text"]] for card in found["overview"])

    terminal.answer(found, show)
    if verdict == "stalled" or (options.strict and verdict != "ok"):
        raise Exit.UNHEALTHY.error(f"The bus is {verdict}.")


@subcommand(
    "doctor",
    "Examine the settings and the database, and say what to do.",
    argument("--strict", "Fail on a warning too.", action="store_true"),
)
def doctor(terminal: Terminal, options: Options) -> None:
    found = report.examine()
    findings = [(name, one) for name, some in found.findings.items() for one in some]
    items = [
        {
            "examination": name,
            "level": one.level,
            "code": one.code,
            "sentence": str(one.phrase),
            "remedy": one.remedy and str(one.remedy),
        }
        for name, one in findings
    ]
    rows: list[list[object]] = []
    for name, one in findings:
        is_skipped = one.code == "skipped"
        title = "the rest" if is_skipped else name
        rows.append([lists.badge(one.level), title, one.phrase])
        if is_skipped:
            break
        if one.remedy:
            rows.append(["", "", Toned(one.remedy, "strong")])
    shape = {"level": found.level, "findings": items}
    terminal.answer(shape, lambda: terminal.grid(rows))
    if found.level == "problem" or (options.strict and found.level == "warning"):
        levels = [one.level for _, one in findings]
        counts = f"Problems: {levels.count('problem')}. Warnings: {levels.count('warning')}."
        raise Exit.UNHEALTHY.error(counts)


def _task_row(task: Shape) -> list[object]:
    mean, longest = task["mean_run_seconds"], task["longest_run_seconds"]
    times = ("-" if mean is None else duration(one, exact=True) for one in (mean, longest))
    return [task["task"], number(task["attempts"]), number(task["failures"]), *times]


@subcommand(
    "stats",
    "Sum up throughput, outcomes, and run and wait times.",
    argument("--period", f"One of: {', '.join(WINDOWS)} (default 1h).", default="1h"),
)
def stats(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        figures = shapes.figures(snapshot, options.period)

    def show() -> None:
        for sentence in figures["summary"]:
            terminal.say(sentence)
        for title, name in (("Slowest tasks", "slowest"), ("Most failing tasks", "most_failing")):
            if figures[name]:
                terminal.say()
                headings = (title, ">Attempts", ">Failures", ">Mean", ">Longest")
                terminal.table(headings, map(_task_row, figures[name]))

    terminal.answer(figures, show)


@subcommand("activity", "List what operators did.", *lists.PAGING)
def activity(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.activity(snapshot, lists.paging(options))
    lists.show(
        terminal,
        page,
        ("When", "Who", "What"),
        lambda entry: [entry["at"], entry["by"] or "Code", entry["text"]],
        "No operator has done anything yet.",
    )
