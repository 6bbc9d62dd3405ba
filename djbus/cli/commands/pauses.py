"""`pause` and `resume`."""

from datetime import datetime, timedelta

from django.utils import timezone

from djbus.cli import deeds, queue_names
from djbus.cli.commands import show
from djbus.cli.exits import Exit
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.insight.base import inputs, moments
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Moment, Name, say
from djbus.insight.events import subscriptions
from djbus.insight.jobs import filters
from djbus.insight.limits import holders
from djbus.operations import pauses
from djbus.operations.pauses import Subject
from djbus.tasks import registry


def _add_subject(parser: Parser) -> None:
    parser.add_argument("queue", nargs="?", metavar="QUEUE")
    parser.add_argument("--task", metavar="NAME", help="A task or a subscriber, not a queue.")


def _pause_arguments(parser: Parser) -> None:
    _add_subject(parser)
    parser.add_argument("--reason", default="", help="Shown to all who wonder why its jobs wait.")
    parser.add_argument("--until", metavar="TIME", help="Such as 2h, 18:00 or 2026-03-09T14:00.")


def _subject(options: Options) -> tuple[Subject, str]:
    """With a doubt in words, if nothing goes by that name."""
    if (options.queue is None) == (options.task is None):
        raise Exit.USAGE.error("Name a queue, or a task with --task, but not both.")
    if options.task is None:
        name, doubt = queue_names.target(options.queue)
        return Subject("queue", name), doubt
    text = inputs.name("task", options.task)
    with reading() as snapshot:
        seen = filters.known_names(snapshot)[1]
        known = {*seen, *holders.paused_tasks(snapshot), *subscriptions.known(snapshot)}
    name, doubt = queue_names.among("task", _task_meant(text, known), known)
    if doubt and set(name) & set("*,"):
        raise Exit.USAGE.error(f"Name one task, not a pattern or a list. {doubt}")
    return Subject("task", name), doubt


def _task_meant(text: str, known: set[str]) -> str:
    registry.discover()
    known.update(task.module_path for task in registry.declared())
    alike = sorted(one for one in known if f".{one}".casefold().endswith(f".{text.casefold()}"))
    if text in alike or not alike:
        return text
    if alike[1:]:
        raise Exit.USAGE.error(f"{text!r} fits several tasks. Choose from: {', '.join(alike)}.")
    return alike[0]


def _until(given: object, now: datetime) -> datetime | float | None:
    if given is None:
        return None
    try:
        until = moments.end(str(given), now)
    except ValueError as error:
        raise Exit.USAGE.error(f"--until: {error}") from None
    # Likely a shell variable that is not set, and no wish for a pause without end.
    if until is None:
        raise Exit.USAGE.error("--until is empty.")
    return until


def _pause(terminal: Terminal, options: Options) -> None:
    now = timezone.now()
    until = _until(options.until, now)
    subject, doubt = _subject(options)
    # A queue or a task may be paused ahead of its first job, but a task only by its whole path.
    if doubt and subject.kind == "task" and "." not in subject.name:
        raise Exit.REFUSED.error(doubt)
    deeds.report(
        terminal, pauses.pause_on_record(subject, options.reason, until, terminal.operator)
    )
    if until:
        at = until if isinstance(until, datetime) else now + timedelta(seconds=until)
        terminal.remark(f"It resumes by itself at {show.when(Moment(at, now))}.")
    if doubt:
        terminal.remark(doubt)


def _resume(terminal: Terminal, options: Options) -> None:
    subject, doubt = _subject(options)
    entry = pauses.resume_on_record(subject, terminal.operator)
    if doubt and not entry:
        raise Exit.REFUSED.error(doubt)
    deeds.report(
        terminal, entry, otherwise=say("%(name)s was not paused.", name=Name(subject.name))
    )


PAUSE = Subcommand("pause", "Start no more jobs of a queue or a task.", _pause, _pause_arguments)
RESUME = Subcommand("resume", "End a pause, or close a breaker.", _resume, _add_subject)
