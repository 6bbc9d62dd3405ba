"""`locks`: the keys in use."""

from djbus.cli import lists
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight import questions
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import reads
from djbus.insight.limits import shapes
from djbus.operations import limits
from djbus.tasks import ids

_HEADINGS = ("Kind", "Key", "Held by", ">Waiting", ">Oldest", "Usage")
_RELEASABLE = ("concurrency", "order", "unique")
_NONE = {
    "limits": "No concurrency, rate or order key is in use.",
    "unique": "No unique key is held.",
    "tasks": "No task is paused.",
}


def _arguments(parser: Parser) -> None:
    kinds = "limits (the default), unique, or tasks for paused tasks."
    parser.add_argument("--kind", default="limits", help=f"Which keys: {kinds}")
    parser.add_argument("--search", metavar="TEXT", help="Part of a key.")
    lists.add_paging(parser)


def _row(lock: Shape) -> list[object]:
    holders = [str(holder["id"]) for holder in lock["holders"]]
    held = ", ".join(holders + ["…"] * (lock["held"] > len(holders))) or "-"
    waiting = lock["waiting"], lists.span(lock["oldest_wait_seconds"])
    return [lock["kind"], lock["key"], held, *waiting, lock["text"]]


def _list(terminal: Terminal, options: Options) -> None:
    kind = inputs.choice("kind", options.kind, shapes.LOCK_KINDS)
    with reading() as snapshot:
        page = shapes.lock_page(snapshot, kind, options.search, lists.paging(options))
    lists.show(
        terminal, page, _HEADINGS, _row, "No key matches." if options.search else _NONE[kind]
    )


def _release_arguments(parser: Parser) -> None:
    parser.add_argument("which", metavar="KIND", help=f"One of: {', '.join(_RELEASABLE)}.")
    parser.add_argument("id", metavar="ID", help="The job that holds the key.")


def _release(terminal: Terminal, options: Options) -> None:
    kind, number = inputs.choice("kind", options.which, _RELEASABLE), inputs.identity(options.id)
    with reading() as snapshot:
        found = reads.load(snapshot, [number])
    if not found:
        raise ids.not_found(number)
    if (name := found[0].key(kind)) and (question := questions.before_release(name, number)):
        terminal.confirm(question)
        if entry := limits.release(name, number, terminal.operator):
            terminal.report(entry)
            return
    raise Exit.REFUSED.error(f"Job {number} holds no {kind} key.")


SUBCOMMAND = Subcommand(
    "locks",
    "List the keys in use: who holds each, and who waits.",
    _list,
    _arguments,
    below=[
        Subcommand(
            "release", "Take a key from its holder.", _release, _release_arguments, confirms=True
        )
    ],
)
