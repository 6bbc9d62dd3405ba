from djbus.cli import lists
from djbus.cli.frame import Options, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.snapshot import reading
from djbus.insight.health import shapes as health_shapes


def _run(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = health_shapes.activity(snapshot, lists.paging(options))
    lists.show(
        terminal,
        page,
        ("When", "Who", "What"),
        lambda deed: [deed["at"], deed["by"] or "Code", deed["text"]],
        "No operator has done anything yet.",
    )


ACTIVITY = Subcommand("activity", "List what operators did.", _run, lists.add_paging)
