"""`pause` and `resume`."""

from django.utils import timezone

from djbus.cli import deeds
from djbus.cli.exits import Exit
from djbus.cli.frame import Options, Parser, Subcommand
from djbus.cli.terminal import Terminal
from djbus.conf import values
from djbus.insight import filters, keys, moments, queues, subscriptions
from djbus.insight.shapes import typed
from djbus.insight.snapshot import reading
from djbus.insight.wording import Name, say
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
    kind = "queue" if options.task is None else "task"
    text = typed.name(kind, getattr(options, kind))
    with reading() as snapshot:
        seen_queues, seen_tasks = filters.known_names(snapshot)
        if kind == "queue":
            known = {*seen_queues, *queues.read(snapshot)}
        else:
            known = {*seen_tasks, *keys.paused_tasks(snapshot), *subscriptions.known(snapshot)}
    name = typed.meant(text, known) if kind == "queue" else _task_meant(text, known)
    if name in known:
        return Subject(kind, name), ""
    hint = values.suggestion(name, sorted(known)) if known else ""
    hint = hint if hint.endswith("?") else ""
    return Subject(kind, name), f"No {kind} is known as {name!r}. {hint}".strip()


def _task_meant(text: str, known: set[str]) -> str:
    registry.discover()
    known.update(task.module_path for task in registry.declared())
    alike = sorted(one for one in known if f".{one}".casefold().endswith(f".{text.casefold()}"))
    if text in alike or not alike:
        return text
    if alike[1:]:
        raise Exit.USAGE.error(f"{text!r} fits several tasks. Choose from: {', '.join(alike)}.")
    return alike[0]


def _pause(terminal: Terminal, options: Options) -> None:
    try:
        until = moments.end(str(options.until or ""), timezone.now())
    except ValueError as error:
        raise Exit.USAGE.error(f"--until: {error}") from None
    subject, doubt = _subject(options)
    # A queue or a task may be paused ahead of its first job, but a task only by its whole path.
    if doubt and subject.kind == "task" and "." not in subject.name:
        raise Exit.REFUSED.error(doubt)
    deeds.report(
        terminal, pauses.pause_on_record(subject, options.reason, until, terminal.operator)
    )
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
