"""`--from-step` and `--skip-row`, which redrive one job that has steps."""

from djbus import actions
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Parser
from djbus.cli.terminal import Terminal
from djbus.insight import questions, step_questions
from djbus.insight.base import inputs
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import reads
from djbus.operations import redrives
from djbus.tasks import ids


def add(parser: Parser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--from-step", metavar="STEP", help="Run this step, by name or number, and all later again."
    )
    either.add_argument(
        "--skip-row", action="store_true", help="Skip the row that its backfill died at."
    )


def is_asked(options: Options) -> bool:
    return options.from_step is not None or bool(options.skip_row)


def perform(terminal: Terminal, options: Options, number: int, to: str | None) -> None:
    redrives.require_dead(number)
    with reading() as snapshot:
        found = reads.load(snapshot, [number], whole=True)
    if not found:
        raise ids.not_found(number)
    [job], by = found, terminal.operator
    if options.skip_row:
        if (row := step_questions.bad_row(job)) is None:
            raise Exit.REFUSED.error(str(questions.phrase(actions.SKIP_ROW.refusal, job=number)))
        terminal.confirm(step_questions.before_skipping(job, row))
        terminal.report(redrives.past_bad_row(number, to, by=by, redrives=job.redrives))
        return
    typed = inputs.name("step", options.from_step)
    first = redrives.find_step(number, int(typed) if typed.isdecimal() else typed).number
    terminal.confirm(step_questions.before_rewinding(job, step_questions.steps_of(job, first)))
    terminal.report(redrives.from_step(number, first, to, by=by, redrives=job.redrives))
