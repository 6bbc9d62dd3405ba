import sys
from contextlib import nullcontext
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from djbus.cli import frame
from djbus.cli.commands.doctor import DOCTOR
from djbus.cli.subcommands import SUBCOMMANDS
from djbus.cli.terminal import Terminal
from djbus.conf import language


class Command(BaseCommand):
    help = "Look at djbus's jobs, queues and processes, and act on them."
    # It is needed most when something is wrong, and looking imports no task code.
    requires_system_checks: list[str] = []
    stealth_options = ("stdin",)

    def add_arguments(self, parser: CommandParser) -> None:
        frame.register(parser, SUBCOMMANDS)

    def handle(self, *args: Any, **options: Any) -> None:
        stdin = options.get("stdin") or sys.stdin
        # Django's wrappers would add line ends, and colour to all that goes to stderr.
        out, err = self.stdout._out, self.stderr._out
        # Only the doctor's report is translated as a whole. Any other would be in two languages.
        is_translated = options["subcommand"] is DOCTOR and not options.get("json")
        with nullcontext() if is_translated else language.english():
            frame.run(Terminal(stdin, out, err, options), options)
