"""A job's logs, as `bus show` prints them."""

from django.utils import timezone

from djbus.cli.terminal import Terminal
from djbus.insight.base.shapes import Shape


def show(terminal: Terminal, logs: Shape) -> None:
    for run in logs["items"]:
        lines = list(map(_line, run["lines"]))
        if count := run["left_out"]:
            lines.insert(run["left_out_after"], f"[... {count:,} left out ...]")
        aside = ", before a redrive" * run["before_redrive"]
        terminal.section(f"Log: {run['summary']}{aside}", "\n".join(lines))
    if logs["has_more"]:
        terminal.remark(f"For the logs of earlier runs: --page {logs['page'] + 1}")


def _line(line: Shape) -> str:
    """Further lines of a record are indented, so that none can pass for a record of its own."""
    at = line["at"].astimezone(timezone.get_current_timezone()).strftime("%Y-%m-%d %H:%M:%S")
    source = f"{line['level']} {line['logger']}".strip()
    return f"{at} {source}: {line['text']}".replace("\n", "\n    ")
