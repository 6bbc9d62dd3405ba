"""`status`: the health verdict."""

from djbus.cli import lists
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.snapshot import reading
from djbus.insight.health import shapes


def _arguments(parser: Parser) -> None:
    parser.add_argument("--strict", action="store_true", help="Exit with 3 if degraded, too.")


def _run(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        status = shapes.status(snapshot)
    verdict = status["verdict"]

    def show() -> None:
        terminal.say("Verdict:", lists.badge(verdict))
        terminal.table(["", ""], (["  -", reason] for reason in status["reasons"]))
        terminal.say()
        cards = ([card["title"], card["shown"], card["text"]] for card in status["overview"])
        terminal.table(["", "", ""], cards)

    terminal.answer(status, show)
    if verdict == "stalled" or (options.strict and verdict != "ok"):
        raise Exit.UNHEALTHY.error(f"The bus is {verdict}.")


SUBCOMMAND = Subcommand("status", "Say whether anything is wrong, and what.", _run, _arguments)
