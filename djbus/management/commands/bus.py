import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from djbus.cli import frame
from djbus.cli.subcommands import SUBCOMMANDS
from djbus.cli.terminal import Terminal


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
        frame.run(Terminal(stdin, out, err, options), options)
