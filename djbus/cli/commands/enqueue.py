"""`enqueue`."""

import re
from collections.abc import Iterator
from typing import Any

from djbus import compat
from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, argument, subcommand
from djbus.cli.terminal import Terminal
from djbus.conf import values
from djbus.exceptions import PayloadError
from djbus.insight.base import inputs
from djbus.manual import lookup, scalars, texts
from djbus.manual.scalars import Unreadable
from djbus.manual.signatures import Faults, Field, Signature
from djbus.manual.texts import Typed
from djbus.operations import manual
from djbus.tasks.adoption import as_own
from djbus.tasks.reporting import job_secrets

_NAMED = re.compile(r"\s*((?!\d)\w[\w.-]*)\s*=(.*)", re.DOTALL)


@subcommand(
    "enqueue",
    "Make a job of a task. Its values are read as its signature says.",
    argument("task", "Its dotted path, or the end of that.", metavar="TASK"),
    argument("words", "NAME=VALUE, or values in order.", nargs="*", metavar="ARGUMENT"),
    argument("--arg", "The same as NAME=VALUE.", action="append", metavar="NAME=VALUE"),
    argument("--args", "Values in order, as a JSON list.", dest="listed", metavar="JSON"),
    argument("--kwargs", "Values by name, as a JSON object. - reads stdin.", metavar="JSON"),
    argument("--queue", "In place of the task's own.", metavar="NAME"),
    argument("--priority", "From -100 to 100.", metavar="N"),
    argument("--delay", "Not before so long from now: 90s, 2h.", metavar="TIME"),
    argument("--at", "Not before that time: 2026-03-09 14:00, tomorrow 9:00.", metavar="TIME"),
    confirms=True,
)
def enqueue(terminal: Terminal, options: Options) -> None:
    name = inputs.name("task", options.task)
    task = lookup.any_task(name)
    if task.is_subscriber:
        raise Exit.REFUSED.error(f"{task.module_path} is a subscriber. Use `bus publish`.")
    signature, changes = Signature(task), _changes(options)
    typed = _by_field(signature, list(_given(terminal, options)))
    for field in signature.leaves():
        is_given = any(f"{field.name}.".startswith(f"{one}.") for one in typed)
        if field.is_secret and field.is_required and not is_given:
            typed[field.name] = Typed(terminal.ask_secret(field.name))
    try:
        job = signature.read(typed)
    except Faults as error:
        lines = (f"{name}: {fault}" for name, fault in error.by_name.items())
        raise Exit.USAGE.error("\n".join(lines)) from None
    if task.module_path != name and not task.is_manual:
        terminal.confirm(f"Enqueue {task.module_path}?")
    try:
        if changes:
            job = job._replace(task=as_own(job.task).using(**changes))
        terminal.report(manual.start(job, terminal.operator))
    except (PayloadError, compat.InvalidTask) as error:
        scrub = job_secrets.scrubber(task.module_path, (job.args, job.kwargs))
        raise Exit.USAGE.error(scrub(str(error))) from None


def _changes(options: Options) -> dict[str, Any]:
    readers = {
        "queue": ("queue_name", values.name),
        "priority": ("priority", lambda text: values.whole(text, -100, 100)),
        "delay": ("delay", values.duration),
        "at": ("run_after", scalars.moment),
    }
    if options.delay is not None and options.at is not None:
        raise Exit.USAGE.error("Give --delay or --at, not both.")
    changes = {}
    for flag, (option, read) in readers.items():
        try:
            if (text := getattr(options, flag)) is not None:
                changes[option] = read(text)
        except Unreadable as error:
            raise Exit.USAGE.error(f"--{flag}: {error}") from None
        except ValueError as error:
            raise Exit.USAGE.error(f"--{flag} {error}.") from None
    return changes


def _json(terminal: Terminal, flag: str, text: str | None, kind: type) -> Any:
    if text is None:
        return kind()
    try:
        found = texts.parse_json(terminal.read() if text == "-" else text)
    except Unreadable as error:
        raise Exit.USAGE.error(f"{flag}: {error}") from None
    if not isinstance(found, kind):
        raise Exit.USAGE.error(f"{flag} must be a JSON {'list' if kind is list else 'object'}.")
    return found


def _given(terminal: Terminal, options: Options) -> Iterator[tuple[str | None, object]]:
    """Each value with its name, which is None for one that goes by its place."""
    yield from ((None, one) for one in _json(terminal, "--args", options.listed, list))
    for word in (*options.words, *(options.arg or ())):
        named = _NAMED.fullmatch(word)
        yield (named[1], Typed(named[2])) if named else (None, Typed(word))
    yield from _json(terminal, "--kwargs", options.kwargs, dict).items()


def _named(fields: list[Field]) -> Iterator[str]:
    for field in fields:
        yield field.name
        yield from _named(list(field.parts))


def _by_field(signature: Signature, given: list[tuple[str | None, object]]) -> dict[str, Any]:
    listed, known = signature.task.parameters.listed(), list(_named(signature.fields))
    places = [one.name for one in listed if one.kind < one.VAR_POSITIONAL]
    rest = {one.kind.name: one.name for one in listed}
    typed: dict[str, Any] = {}
    for spelt, value in given:
        if spelt is None and not places:
            if "VAR_POSITIONAL" not in rest:
                raise Exit.USAGE.error(f"There are too many values. {_takes(signature)}")
            _collected(typed, rest["VAR_POSITIONAL"], list).append(value)
            continue
        name = places.pop(0) if spelt is None else inputs.meant(spelt.replace("-", "_"), known)
        if name not in known and spelt and "VAR_KEYWORD" in rest and name not in places:
            _collected(typed, rest["VAR_KEYWORD"], dict)[spelt] = value
        elif name not in known:
            raise Exit.USAGE.error(f"No value can be given for {name!r}. {_takes(signature)}")
        elif any(
            f"{a}.".startswith(f"{b}.") for one in typed for a, b in ((name, one), (one, name))
        ):
            raise Exit.USAGE.error(f"{name} is given twice.")
        else:
            typed[name] = value
    return typed


def _collected(typed: dict[str, Any], name: str, kind: type) -> Any:
    if not isinstance(found := typed.setdefault(name, kind()), kind):
        raise Exit.USAGE.error(f"{name} is given twice.")
    return found


def _takes(signature: Signature) -> str:
    names = ", ".join(one.name for one in signature.leaves()) or "no arguments"
    return f"{signature.task.module_path} takes {names}."
