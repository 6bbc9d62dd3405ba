"""`reindex`."""

from typing import Any

from django.db import DatabaseError

from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import size
from djbus.insight.database import indexes, rebuilds
from djbus.insight.database.rebuilds import Step
from djbus.operations.database import execute, turn


def _statement(step: Step) -> str:
    if step.cause == "leftover":
        return f"DROP INDEX CONCURRENTLY IF EXISTS {step.index.sql_name}"
    return f"REINDEX INDEX CONCURRENTLY {step.index.sql_name}"


def _print_sql(terminal: Terminal, names: list[str]) -> None:
    with reading() as snapshot:
        statements = [f"{_statement(step)};" for step in rebuilds.plan(snapshot, names)]
    lines = statements or ["-- No index needs rebuilding."]
    terminal.answer({"sql": statements}, lambda: terminal.write("\n".join(lines) + "\n"))


def _take(step: Step, terminal: Terminal) -> dict[str, Any]:
    name, before = step.index.name, step.index.size
    try:
        execute(_statement(step))
    except DatabaseError as error:
        raise Exit.REFUSED.error(
            f"{name} was not finished: {str(error).strip()}\nThe next run clears what this left."
        ) from error
    with reading() as snapshot:
        after = sum(one.size for one in indexes.read(snapshot) if one.name == name)
    if not terminal.wants_json:
        terminal.say(
            f"Dropped {name}, which an interrupted build had left."
            if step.cause == "leftover"
            else f"Rebuilt {name}: {size(before)} before, {size(after)} now."
        )
    return {"index": name, "cause": step.cause, "bytes_before": before, "bytes_after": after}


@subcommand(
    "reindex",
    "Rebuild bloated indexes while workers go on.",
    argument("indexes", "Rebuild these, bloated or not.", nargs="*", metavar="INDEX"),
    argument("--sql", "Print the commands, and run none.", action="store_true"),
)
def reindex(terminal: Terminal, options: Options) -> None:
    names = [name.strip().lower() for name in options.indexes]
    if options.sql:
        _print_sql(terminal, names)
        return
    done = []
    with turn() as is_mine:
        with reading() as snapshot:
            is_busy = not is_mine or rebuilds.is_under_way(snapshot)
            steps = [] if is_busy else rebuilds.plan(snapshot, names)
            if obstacle := rebuilds.obstacle(snapshot, steps):
                raise Exit.REFUSED.error(obstacle)
        with terminal.progress("Rebuilding", len(steps)) as advance:
            for step in steps:
                done.append(_take(step, terminal))
                advance(1)
    idle = "Another build is under way; nothing was done." if is_busy else "No index is bloated."
    terminal.answer(
        {"busy": is_busy, "indexes": done}, lambda: None if done else terminal.say(idle)
    )
