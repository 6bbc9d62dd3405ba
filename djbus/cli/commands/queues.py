from djbus.cli import lists
from djbus.cli.frame import Options, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import amount
from djbus.insight.queues import shapes as queue_shapes

_HEADINGS = ("Queue", "Status", ">Ready", ">Oldest", ">A minute", "What is happening")


def _row(queue: Shape) -> list[object]:
    figures = queue["ready"], lists.span(queue["oldest_wait_seconds"])
    pace = amount(queue["attempts_a_minute"])
    return [queue["name"], lists.badge(queue["status"]), *figures, pace, queue["text"]]


def _run(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = queue_shapes.queue_page(snapshot, lists.paging(options))
    lists.show(terminal, page, _HEADINGS, _row, "No queue has had a job yet.")


QUEUES = Subcommand("queues", "List the queues, the worst first.", _run, lists.add_paging)
