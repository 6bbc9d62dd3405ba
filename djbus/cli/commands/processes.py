"""`processes`."""

from functools import partial

from djbus import actions
from djbus.actions import Action
from djbus.cli import lists
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.insight import questions
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import RevisionName, size
from djbus.insight.processes import fleet, orders, shapes
from djbus.operations import processes as operations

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


@subcommand(
    "processes", "List the processes of every runbus, and quiet or stop them.", *lists.PAGING
)
def processes(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.process_page(snapshot, lists.paging(options))
    lists.show(terminal, page, _HEADINGS, _row, "No process is running. Start runbus.")


def _command(action: Action, terminal: Terminal, options: Options) -> None:
    name = inputs.name("process", options.id)
    with reading() as snapshot:
        members, order = fleet.read(snapshot), action.name.removeprefix("process_")
    if (member := members.by_id.get(inputs.meant(name, members.by_id))) is None:
        raise Exit.REFUSED.error(f"There is no process {name!r}. `bus processes` has the ids.")
    if member.role not in ("supervisor", "worker"):
        raise Exit.REFUSED.error(
            f"That is for a supervisor or a worker, not a {member.role} process."
        )
    if refusal := orders.refusal(members, member, order):
        raise Exit.REFUSED.error(str(refusal))
    if needless := orders.needless(member, order):
        terminal.report(otherwise=needless)
        return
    if action is actions.PROCESS_STOP:
        terminal.confirm(questions.before_stopping(member))
    entry = operations.send_command(member.id, order, terminal.operator)
    if entry is None:
        raise Exit.REFUSED.error(action.refusal)
    terminal.report(entry)


def _declare(name: str, action: Action, text: str) -> None:
    which = argument("id", metavar="PROCESS")
    declare = subcommand(name, text, which, under=processes, confirms=action.destructive)
    declare(partial(_command, action))


_declare(
    "quiet", actions.PROCESS_QUIET, "Have a worker, or all of a supervisor's, claim nothing more."
)
_declare("resume", actions.PROCESS_UNQUIET, "Let a quiet process claim again.")
_declare("stop", actions.PROCESS_STOP, "Have a worker replaced, or a whole runbus drain and exit.")
