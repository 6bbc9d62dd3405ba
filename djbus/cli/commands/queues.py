"""`queues`, `pause`, `resume` and `purge`."""

from datetime import datetime, timedelta
from functools import partial

from django.utils import timezone

from djbus import actions
from djbus.cli import job_actions, job_filters, lists, queue_names
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.insight import questions
from djbus.insight.base import inputs, moments, privacy
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import KeyName, Moment, Name, amount
from djbus.insight.events import subscriptions
from djbus.insight.jobs import seen_names
from djbus.insight.limits import holders
from djbus.insight.queues import shapes
from djbus.operations import fair_keys, pauses
from djbus.operations.pauses import Subject
from djbus.tasks import registry

_HEADINGS = ("Queue", "Status", ">Ready", ">Oldest", ">A minute", "What is happening")
_QUEUE = argument("queue", nargs="?", metavar="QUEUE")
_TASK = argument("--task", "A task or a subscriber, not a queue.", metavar="NAME")
_KEY = argument("--key", "A fair key, in every queue.", metavar="KEY")


def _row(queue: Shape) -> list[object]:
    figures = queue["ready"], lists.span(queue["oldest_wait_seconds"])
    pace = amount(queue["attempts_a_minute"])
    return [queue["name"], lists.badge(queue["status"]), *figures, pace, queue["text"]]


@subcommand("queues", "List the queues, the worst first.", *lists.PAGING)
def queues(terminal: Terminal, options: Options) -> None:
    with reading() as snapshot:
        page = shapes.queue_page(snapshot, lists.paging(options))
    lists.show(terminal, page, _HEADINGS, _row, "No queue has had a job yet.")


def _subject(options: Options) -> tuple[Subject, str]:
    """The queue, task or key that is meant, and a warning if nothing goes by that name."""
    if [options.queue, options.task, options.key].count(None) != 2:
        raise Exit.USAGE.error("Name a queue, or a task with --task, or a fair key with --key.")
    if options.key is not None:
        return Subject("key", fair_keys.meant(options.key)), ""
    if options.task is None:
        name, warning = queue_names.target(options.queue)
        return Subject("queue", name), warning
    text = inputs.name("task", options.task)
    with reading() as snapshot:
        seen = seen_names.read(snapshot)[1]
        known = {*seen, *holders.paused_tasks(snapshot), *subscriptions.known(snapshot)}
    name, warning = queue_names.among("task", _task_meant(text, known), known)
    if warning and set(name) & set("*,"):
        raise Exit.USAGE.error(f"Name one task, not a pattern or a list. {warning}")
    return Subject("task", name), warning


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
    # An empty value is likely an unset shell variable, and must not pause without end.
    if until is None:
        raise Exit.USAGE.error("--until is empty.")
    return until


@subcommand(
    "pause",
    "Start no more jobs of a queue, a task or a fair key.",
    _QUEUE,
    _TASK,
    _KEY,
    argument("--reason", "Shown to all who wonder why its jobs wait.", default=""),
    argument("--until", "Such as 2h, 9pm or 2026-03-09T14:00.", metavar="TIME"),
)
def pause(terminal: Terminal, options: Options) -> None:
    now = timezone.now()
    until = _until(options.until, now)
    subject, warning = _subject(options)
    # A queue or a task may be paused ahead of its first job, but a task only by its whole path.
    if warning and subject.kind == "task" and "." not in subject.name:
        raise Exit.REFUSED.error(warning)
    with reading() as snapshot:
        if standing := questions.standing_pause(snapshot, *subject):
            terminal.remark(questions.replacing(standing, snapshot, subject.kind))
    terminal.report(pauses.pause_on_record(subject, options.reason, until, terminal.operator))
    if until:
        at = until if isinstance(until, datetime) else now + timedelta(seconds=until)
        terminal.remark(f"It resumes by itself at {lists.when(Moment(at, now))}.")
    terminal.remark(warning)


@subcommand("resume", "End a pause, or close a breaker.", _QUEUE, _TASK, _KEY)
def resume(terminal: Terminal, options: Options) -> None:
    subject, warning = _subject(options)
    entry = pauses.resume_on_record(subject, terminal.operator)
    if warning and not entry:
        raise Exit.REFUSED.error(warning)
    name = KeyName(privacy.key(subject.name)) if subject.kind == "key" else Name(subject.name)
    terminal.report(entry, otherwise=questions.phrase(actions.RESUME.refusal, name=name))


@subcommand(
    "purge",
    "Discard the waiting jobs of a queue.",
    argument("queue", metavar="QUEUE"),
    partial(job_filters.add, states=", ".join(actions.PURGE.states), without="queue"),
    confirms=True,
)
def purge(terminal: Terminal, options: Options) -> None:
    inputs.name("queue", options.queue)
    job_actions.perform(actions.PURGE, terminal, options)
