"""What a subcommand is, and what all of them have in common."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError
from django.db import DatabaseError, InterfaceError

from djbus.cli.exits import Exit
from djbus.cli.terminal import Terminal, harmless
from djbus.exceptions import BusError, InvalidOption

Options = argparse.Namespace
Parser = argparse.ArgumentParser
# Django reads these flags only before the subcommand, and people type them last.
_GLOBAL = (
    "--settings",
    "--pythonpath",
    "--verbosity",
    "--traceback",
    "--no-color",
    "--force-color",
)


# It adds one or more arguments to a parser.
Argument = Callable[[Parser], object]
# To fail, it raises `Exit.REFUSED.error(message)` or the like, or any BusError.
Run = Callable[[Terminal, Options], None]


@dataclass(frozen=True)
class Subcommand:
    name: str
    help: str
    run: Run
    arguments: Sequence[Argument]
    # It takes --yes, for `Terminal.confirm`.
    confirms: bool = False
    # It takes --json.
    prints: bool = True
    # Its own subcommands, such as `list` in `dlq list`.
    below: list["Subcommand"] = field(default_factory=list)


def subcommand(
    name: str, text: str, *arguments: Argument, under: Subcommand | None = None, **traits: Any
) -> Callable[[Run], Subcommand]:
    """Make a function a subcommand. The `traits` are other fields of `Subcommand`."""

    def declare(run: Run) -> Subcommand:
        made = Subcommand(name, text, run, arguments, **traits)
        if under:
            under.below.append(made)
        return made

    return declare


def argument(name: str, text: str | None = None, **options: Any) -> Argument:
    return lambda parser: parser.add_argument(name, help=text, **options)


class _Names(dict[str, Parser]):
    """Subcommands by name, in any letter case and with either kind of dash."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(_tidy(name))

    def __getitem__(self, name: str) -> Parser:
        return super().__getitem__(_tidy(name))


def _tidy(name: object) -> str:
    return str(name).strip().lower().replace("_", "-")


class _Choice(argparse._SubParsersAction):  # type: ignore[type-arg]
    """Refuses the flags of a parent, which the subcommand below it would silently pass over."""

    own: Sequence[argparse.Action] = ()

    def __call__(self, parser: Parser, options: Options, *rest: Any, **more: Any) -> None:  # type: ignore[override]
        for flag in self.own:
            if getattr(options, flag.dest) != flag.default:
                parser.error(f"{flag.option_strings[0]} cannot come before a subcommand")
        super().__call__(parser, options, *rest, **more)


def register(parser: Parser, subcommands: Iterable[Subcommand], root: Parser | None = None) -> None:
    choices = parser.add_subparsers(title="subcommands", metavar="SUBCOMMAND", action=_Choice)
    if root and isinstance(choices, _Choice):
        choices.own = [one for one in parser._actions if one.default != argparse.SUPPRESS][:-1]
    choices.choices = choices._name_parser_map = _Names()
    if root is None:
        root = parser
        parser.set_defaults(subcommand=None, usage=parser.format_help)
        # --json belongs after the subcommand, but means the same before it.
        parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    for one in subcommands:
        own = choices.add_parser(one.name, help=one.help, description=one.help, allow_abbrev=False)
        own.set_defaults(subcommand=one)
        for add in one.arguments:
            add(own)
        _add_shared(own, one, root)
        if one.below:
            register(own, one.below, root)


def _add_shared(parser: Parser, own: Subcommand, root: Parser) -> None:
    # These flags have no default, so that a lower parser does not undo what a higher one has read.
    switch: dict[str, Any] = {"action": "store_true", "default": argparse.SUPPRESS}
    if own.confirms:
        parser.add_argument("--yes", "-y", help="Do it without asking.", **switch)
    if own.prints:
        parser.add_argument("--json", help="Print JSON.", **switch)
    for flag in _GLOBAL:
        action = root._option_string_actions[flag]
        kind = switch if action.nargs == 0 else {"type": action.type, "default": argparse.SUPPRESS}
        parser.add_argument(*action.option_strings, help=argparse.SUPPRESS, **kind)


def run(terminal: Terminal, options: dict[str, Any]) -> None:
    if options["subcommand"] is None:
        terminal.write(options["usage"]())
        raise Exit.USAGE.error("Name a subcommand.")
    try:
        options["subcommand"].run(terminal, Options(**options))
    except CommandError as error:
        error.args = (harmless(str(error), lines=True),)
        raise
    except (BusError, ImproperlyConfigured, DatabaseError, InterfaceError) as error:
        raise _command_error(error) from error
    except KeyboardInterrupt:
        raise Exit.INTERRUPTED.error(
            "Interrupted. What was done stays done: see `bus activity`."
        ) from None


def _command_error(error: Exception) -> CommandError:
    text = harmless(str(error).strip(), lines=True)
    if isinstance(error, DatabaseError | InterfaceError):
        return Exit.NO_DATABASE.error(f"The database failed: {text}\nTry `manage.py bus doctor`.")
    if isinstance(error, ImproperlyConfigured):
        return Exit.NO_DATABASE.error(text)
    return (Exit.USAGE if isinstance(error, InvalidOption) else Exit.REFUSED).error(text)
