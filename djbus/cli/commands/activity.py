from djbus.cli import lists
from djbus.cli.subcommands import Options, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.snapshot import reading
from djbus.insight.health import shapes


def _run(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.activity(snapshot, lists.paging(options))
    lists.show(
        terminal,
        page,
        ("When", "Who", "What"),
        lambda entry: [entry["at"], entry["by"] or "Code", entry["text"]],
        "No operator has done anything yet.",
    )


SUBCOMMAND = Subcommand("activity", "List what operators did.", _run, lists.add_paging)
