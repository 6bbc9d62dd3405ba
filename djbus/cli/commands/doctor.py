from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal, Toned
from djbus.insight.doctor import report

_TONES = {"ok": "good", "note": "quiet", "warning": "warn", "problem": "bad"}


def _arguments(parser: Parser) -> None:
    parser.add_argument("--strict", action="store_true", help="Fail on a warning too.")


def _run(terminal: Terminal, options: Options) -> None:
    found = report.examine()
    findings = [(name, one) for name, some in found.findings.items() for one in some]
    shapes = [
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
        rows.append([Toned(one.level, _TONES[one.level]), title, one.phrase])
        if is_skipped:
            break
        if one.remedy:
            rows.append(["", "", Toned(one.remedy, "strong")])
    shape = {"level": found.level, "findings": shapes}
    terminal.answer(shape, lambda: terminal.table(["", "", ""], rows))
    if found.level == "problem" or (options.strict and found.level == "warning"):
        levels = [one.level for _, one in findings]
        counts = f"Problems: {levels.count('problem')}. Warnings: {levels.count('warning')}."
        raise Exit.UNHEALTHY.error(counts)


SUBCOMMAND = Subcommand(
    "doctor", "Examine the settings and the database, and say what to do.", _run, _arguments
)
