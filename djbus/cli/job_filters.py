"""The flags that choose jobs, for a list and for an action alike."""

import argparse
from typing import Any

from djbus.cli.exits import Exit
from djbus.cli.subcommands import Options, Parser
from djbus.insight.search import terms
from djbus.tasks import registry

_TIME = "such as 2h, yesterday or 2026-03-09T14:00"
_FLAGS = {
    "search": ("TEXT", "An id, or part of a task's name."),
    "arg": ("[NAME=]VALUE", "With this argument, at any depth. It can be given several times."),
    "about": ("MODEL:KEY", "With this object among its arguments, such as shop.Order:17."),
    "queue": ("NAME", "In this queue."),
    "task": ("NAME", "Of this task: its path, or the end of that."),
    "label": ("KEY[=VALUE]", "With this label."),
    "key": ("KEY", "With this unique, concurrency, rate, order or fair key."),
    "batch": ("ID", "Members of this batch."),
    "error": ("CLASS", "That died of this exception."),
    "message": ("TEXT", "Whose error has this text. A whole message stands for its problem."),
    "problem": ("KEY", "Of this problem, as `dlq --json` names it."),
    "since": ("TIME", f"Enqueued since then: {_TIME}."),
    "until": ("TIME", "Enqueued before then."),
}


class _Once(argparse.Action):
    """If the last of two won, an action would reach jobs that the first was meant to spare."""

    def __call__(self, parser: Parser, options: Options, value: Any, flag: Any = None) -> None:
        earlier = getattr(options, self.dest)
        if earlier is not None and self.dest == "arg":
            if not (terms.has_name(earlier.strip()) and terms.has_name(value.strip())):
                parser.error(f"each of several {flag} needs a name, as in order_id=17")
            value = f"{earlier}, {value}"
        elif earlier is not None:
            parser.error(f"{flag} can be given only once")
        setattr(options, self.dest, value)


def add(parser: Parser, *, dead: bool = False, states: str = "", without: str = "") -> None:
    group = parser.add_argument_group("filters")
    if states:
        group.add_argument("--state", action=_Once, help=f"One of: {states}.")
    for name, (metavar, text) in _FLAGS.items():
        if name != without and (dead or name not in ("error", "message", "problem")):
            group.add_argument(f"--{name}", action=_Once, metavar=metavar, help=text)
    if not dead:
        group.add_argument("--deliveries", action="store_true", help="Events' deliveries too.")


def given(options: Options) -> dict[str, object]:
    found = {name: one for name in _FLAGS if (one := getattr(options, name, None)) is not None}
    for name, text in found.items():
        # An empty filter is likely an unset shell variable, and must not match every job.
        if not str(text).strip():
            raise Exit.USAGE.error(f"--{name} is empty.")
    if {"arg", "about"} & set(found) or "=" in found.get("search", ""):
        # The tasks give the names of positional arguments, even if no runbus has declared them.
        registry.discover()
    # A script that cancels `--search 17` means that job, and not each one with such an argument.
    found |= {"names_only": True} if "search" in found else {}
    return found | ({"deliveries": True} if getattr(options, "deliveries", False) else {})


def state(options: Options) -> str:
    typed: str | None = getattr(options, "state", None)
    return "all" if typed is None else typed
