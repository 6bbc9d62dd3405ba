from functools import partial

from djbus.cli import deeds, lists
from djbus.cli.exits import Exit
from djbus.cli.frame import Options, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import RevisionName, size
from djbus.insight.jobs import questions
from djbus.insight.processes import fleet
from djbus.insight.queues import shapes as queue_shapes
from djbus.operations import processes

_HEADINGS = ("Process", "Role", "Status", ">Busy", ">Memory", "Revision", "What it is doing")


def _row(process: Shape) -> list[object]:
    works = process["role"] == "worker"
    served = f" Queues: {', '.join(process['queues'])}." if works else ""
    return [
        process["id"],
        process["role"],
        lists.badge(process["status"]),
        f"{process['busy']}/{process['threads']}" if works else "-",
        size(process["memory_bytes"]) if process["memory_bytes"] else "-",
        RevisionName(process["revision"] or "-"),
        f"{process['text']}{served}",
    ]


def _list(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = queue_shapes.process_page(snapshot, lists.paging(options))
    lists.show(terminal, page, _HEADINGS, _row, "No process is running. Start runbus.")


def _wish(what: str, terminal: Terminal, options: Options) -> None:
    name = inputs.name("process", options.id)
    with reading() as snapshot:
        members = fleet.read(snapshot).by_id
    if (member := members.get(inputs.meant(name, members))) is None:
        raise Exit.REFUSED.error(f"There is no process {name!r}. `bus processes` has the ids.")
    if member.role not in ("supervisor", "worker"):
        raise Exit.REFUSED.error(
            f"That is for a supervisor or a worker, not a {member.role} process."
        )
    if what == "stop":
        terminal.confirm(" ".join(map(str, questions.before_stopping(member))))
    if (entry := processes.wish(member.id, what, terminal.operator)) is None:
        raise Exit.REFUSED.error("That process has ended, or is ending.")
    deeds.report(terminal, entry)


def _verb(name: str, what: str, text: str) -> Subcommand:
    return Subcommand(
        name,
        text,
        partial(_wish, what),
        lambda parser: parser.add_argument("id", metavar="PROCESS"),
        confirms=what == "stop",
    )


PROCESSES = Subcommand(
    "processes",
    "List the processes of every runbus, and quiet or stop them.",
    _list,
    lists.add_paging,
    below=[
        _verb("quiet", "quiet", "Have a worker, or all of a supervisor's, claim nothing more."),
        _verb("resume", "unquiet", "Let a quiet process claim again."),
        _verb("stop", "stop", "Have a worker replaced, or a whole runbus drain and exit."),
    ],
)
