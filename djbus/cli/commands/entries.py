"""What `deploy` and `recurring` both have below them."""

from functools import partial

from djbus.cli import deeds, lists
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Name, say
from djbus.insight.entries import shapes as entry_shapes
from djbus.operations import entries as operations

_HEADINGS = ("When", "Key", ">Job", "State", "What happened")


def _key(kind: str, options: Options) -> str:
    with reading():
        return entry_shapes.key_meant(kind, inputs.name("key", options.key))


def _run(kind: str, terminal: Terminal, options: Options) -> None:
    deeds.report(terminal, operations.run_now(kind, _key(kind, options), terminal.operator))


def _switch(kind: str, on: bool, terminal: Terminal, options: Options) -> None:
    key = _key(kind, options)
    already = "%(key)s is already enabled." if on else "%(key)s is already disabled."
    entry = operations.switch(kind, key, terminal.operator, on=on)
    deeds.report(terminal, entry, otherwise=say(already, key=Name(key)))


def _runs(kind: str, terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = entry_shapes.run_page(snapshot, kind, options.key, lists.paging(options))
    lists.show(terminal, page, _HEADINGS, _row, "No run is on record.")


def _row(run: Shape) -> list[object]:
    said = f"{run['trigger']}. {run['text']}"
    return [run["at"], run["key"], run["job"] or "-", lists.badge(run["state"]), said]


def _add_key(parser: Parser) -> None:
    parser.add_argument("key", metavar="KEY")


def _runs_arguments(parser: Parser) -> None:
    parser.add_argument("key", nargs="?", metavar="KEY", help="Only those of this entry.")
    lists.add_paging(parser)


def below(kind: str, about_run: str) -> list[Subcommand]:
    return [
        Subcommand("run", about_run, partial(_run, kind), _add_key),
        Subcommand("runs", "List runs, the newest first.", partial(_runs, kind), _runs_arguments),
        Subcommand("disable", "Keep one from firing.", partial(_switch, kind, False), _add_key),
        Subcommand("enable", "Let one fire again.", partial(_switch, kind, True), _add_key),
    ]
