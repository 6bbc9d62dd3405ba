import argparse
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.autoreload import get_child_arguments

from djbus.conf.schema import GROUP, WorkerGroup
from djbus.exceptions import BusError
from djbus.runtime import launch, main


class Command(BaseCommand):
    help = "Run djbus's workers and scheduler until stopped."
    _command = launch.module_command()

    def add_arguments(self, parser: CommandParser) -> None:
        sizing = parser.add_argument_group(
            "one worker group", 'Any of these replaces DJBUS["WORKERS"].'
        )
        sizing.add_argument("--processes", metavar="N", help="Worker processes (default 1).")
        sizing.add_argument("--threads", metavar="N", help="Threads in each (default 4).")
        sizing.add_argument(
            "--queues",
            metavar="A,B",
            action="append",
            help='Queues to serve; * stands for any text (default "*").',
        )
        parser.add_argument("--burst", action="store_true", help="Exit once nothing is due.")
        parser.add_argument("--child", choices=main.ROLES, help=argparse.SUPPRESS)

    def run_from_argv(self, argv: list[str]) -> None:
        if argv == sys.argv:
            # Children then go through whatever the project's manage.py sets up.
            self._command = tuple(map(str, get_child_arguments()))
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> str | None:
        options["skip_checks"] |= bool(options["child"])
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            if options["child"]:
                main.serve_as_child()
            else:
                verbosity, burst = options["verbosity"], options["burst"]
                group = _group(options)
                main.supervise(self._command, group, self._say, verbosity=verbosity, burst=burst)
        except BusError as error:
            raise CommandError(error) from error

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _group(options: dict[str, Any]) -> WorkerGroup | None:
    given = {name: options[name] for name in GROUP if options[name] is not None}
    if "queues" in given:
        lists = [given["queues"]] if isinstance(given["queues"], str) else given["queues"]
        given["queues"] = [name for name in ",".join(lists).split(",") if name.strip()]
    for name, value in given.items():
        try:
            given[name] = GROUP[name](value)
        except ValueError as error:
            raise CommandError(f"--{name} {error}.") from None
    return WorkerGroup(**given) if given else None
