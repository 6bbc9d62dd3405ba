"""What a project can name in its settings and scripts, as the product has it now."""

import argparse
import re
from pathlib import Path
from unittest import mock

from django.core.management import get_commands, load_command_class
from django.core.management.base import BaseCommand
from django.dispatch import Signal

import djbus
from djbus.conf import reading
from djbus.deploy import entries as deploy
from djbus.recurring import entries as recurring


def settings():
    """The keys of each dict of settings, by its path. `"*"` stands for a name of the project's."""
    with mock.patch.object(reading, "section", wraps=reading.section) as section:
        reading.read({})
        for key in section.call_args.args[2]:
            reading.read({key: {"*": {}}})
        deploy.read({"*": {}}, [], [])
        recurring.read({"*": {}}, [])
    return {call.args[0]: sorted(call.args[2]) for call in section.call_args_list}


def signals():
    return sorted(name for name, one in vars(djbus.signals).items() if isinstance(one, Signal))


def check_ids():
    sources = (path.read_text() for path in Path(djbus.__file__).parent.rglob("*.py"))
    return sorted({one for text in sources for one in re.findall(r'"(djbus\.[A-Z]\d{3})"', text)})


def parsers():
    names = sorted(name for name, app in get_commands().items() if app == "djbus")
    return {one: load_command_class("djbus", one).create_parser("manage.py", one) for one in names}


def commands():
    """The arguments of each command and subcommand, without Django's own and the hidden ones."""
    djangos = BaseCommand().create_parser("manage.py", "any")._option_string_actions
    found = {}

    def visit(words, parser):
        found[words] = []
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for name, below in action.choices.items():
                    visit(f"{words} {name}", below)
            elif action.help != argparse.SUPPRESS and not djangos.keys() & action.option_strings:
                found[words].append(action)

    for name, parser in parsers().items():
        visit(name, parser)
    return found
