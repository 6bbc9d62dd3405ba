"""`locks`: the keys in use."""

from djbus.cli import lists
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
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
_KINDS = "Which keys: limits (the default), unique, or tasks for paused tasks."
_NONE = {
    "limits": "No concurrency, rate or order key is in use.",
    "unique": "No unique key is held.",
    "tasks": "No task is paused.",
}


def _row(lock: Shape) -> list[object]:
    holders = [str(holder["id"]) for holder in lock["holders"]]
    held = ", ".join(holders + ["…"] * (lock["held"] > len(holders))) or "-"
    waiting = lock["waiting"], lists.span(lock["oldest_wait_seconds"])
    return [lock["kind"], lock["key"], held, *waiting, lock["text"]]


@subcommand(
    "locks",
    "List the keys in use: who holds each, and who waits.",
    argument("--kind", _KINDS, default="limits"),
    argument("--search", "Part of a key.", metavar="TEXT"),
    *lists.PAGING,
)
def locks(terminal: Terminal, options: Options) -> None:
    kind = inputs.choice("kind", options.kind, shapes.LOCK_KINDS)
    with reading() as snapshot:
        page = shapes.lock_page(snapshot, kind, options.search, lists.paging(options))
    lists.show(
        terminal, page, _HEADINGS, _row, "No key matches." if options.search else _NONE[kind]
    )


@subcommand(
    "release",
    "Take a key from its holder.",
    argument("which", f"One of: {', '.join(_RELEASABLE)}.", metavar="KIND"),
    argument("id", "The job that holds the key.", metavar="ID"),
    under=locks,
    confirms=True,
)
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
