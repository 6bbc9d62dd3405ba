"""`dlq`: the dead jobs."""

from functools import partial

from djbus import actions
from djbus.cli import job_actions, job_filters, lists, queue_names
from djbus.cli.commands.jobs import SHOW, list_jobs
from djbus.cli.subcommands import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base import inputs
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import last_word
from djbus.insight.jobs import shapes


def _list_arguments(parser: Parser) -> None:
    job_filters.add(parser, dead=True)
    lists.add_paging(parser)


def _problems(terminal: Terminal, options: Options) -> None:
    given, paging = job_filters.given(options), lists.paging(options)
    with reading() as snapshot:
        page = shapes.problems(snapshot, given, paging, with_payloads=True)
    headings = (">Jobs", "Task", "Error", "Newest", "Why they died")
    lists.show(
        terminal, page, headings, _row, "No dead job matches." if given else "No job is dead."
    )


def _row(problem: Shape) -> list[object]:
    cause = f"{problem['cause']} {problem['message']}".strip()
    error = last_word(problem["error"])
    return [problem["jobs"], problem["task"], error, problem["newest_at"], cause]


def _retry_arguments(parser: Parser) -> None:
    job_actions.add_choice(parser, actions.REDRIVE)
    parser.add_argument("--to", metavar="QUEUE", help="Move them to this queue.")
    parser.add_argument("--most", metavar="N", help="At most this many, the oldest first.")


def _retry(terminal: Terminal, options: Options) -> None:
    to, warning = (None, "") if options.to is None else queue_names.target(options.to)
    if warning:
        terminal.remark(warning)
    most = None if options.most is None else inputs.whole("value of --most", options.most, 10**9)
    job_actions.perform(actions.REDRIVE, terminal, options, to=to, most=most)


SUBCOMMAND = Subcommand(
    "dlq",
    "Sum up the dead jobs by task and error, and deal with them.",
    _problems,
    _list_arguments,
    below=[
        Subcommand("list", "List dead jobs.", partial(list_jobs, state="dead"), _list_arguments),
        SHOW,
        Subcommand(
            "retry",
            "Redrive dead jobs: each runs again, with all its attempts.",
            _retry,
            _retry_arguments,
            confirms=True,
        ),
        job_actions.subcommand("discard", actions.DISCARD, "Give up on dead jobs."),
    ],
)
