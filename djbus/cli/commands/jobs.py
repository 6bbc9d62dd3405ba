"""`jobs` and `why`."""

from djbus.cli import job_filters, lists, queue_names
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import shapes as job_shapes

_HEADINGS = (">Id", "State", "Queue", ">Tries", "Task", "Reason")


def list_jobs(terminal: Terminal, options: Options, state: str | None = None) -> None:
    given, paging = job_filters.given(options), lists.paging(options)
    state = inputs.choice("state", state or job_filters.state(options), inputs.STATES)
    with reading() as snapshot:
        page = job_shapes.page(snapshot, state, given, paging, with_payloads=terminal.wants_json)
    lists.show(terminal, page, _HEADINGS, _row, "No job matches.")
    if terminal.wants_json:
        return
    if page["deliveries_left_out"]:
        terminal.remark("Deliveries of events match too, and are left out. Add --deliveries.")
    if not page["items"] and "queue" in given and (doubt := queue_names.find(given["queue"]).doubt):
        terminal.remark(doubt)


def _row(job: Shape) -> list[object]:
    attempts = f"{job['attempts']}/{job['max_attempts']}"
    return [
        job["id"],
        lists.badge(job["state"]),
        job["queue"],
        attempts,
        job["task"],
        job["reason"],
    ]


def _arguments(parser: Parser) -> None:
    job_filters.add(parser, states=", ".join(inputs.STATES))
    lists.add_paging(parser)


def _why(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        found = job_shapes.why(snapshot, options.id)
    terminal.answer(found, lambda: terminal.say(found["reason"]))


JOBS = Subcommand("jobs", "List jobs, each with its reason.", list_jobs, _arguments)
WHY = Subcommand(
    "why",
    "Say why a job is in its state, and what happens next.",
    _why,
    lambda parser: parser.add_argument("id", metavar="ID"),
)
