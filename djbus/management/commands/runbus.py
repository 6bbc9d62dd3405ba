import argparse
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.autoreload import get_child_arguments

from djbus import conf
from djbus.conf import values
from djbus.conf.reading import GROUP
from djbus.conf.schema import WorkerGroup
from djbus.exceptions import BusError
from djbus.runtime import logs, main, reloader
from djbus.runtime.process import spawn, terminal

_SIZING = ("processes", "threads", "coroutines", "queues")


def _lowercase(text: str) -> str:
    return text.strip().lower()


class Command(BaseCommand):
    help = "Run djbus's workers and scheduler until stopped."
    _command = spawn.module_command()

    def add_arguments(self, parser: CommandParser) -> None:
        sizing = parser.add_argument_group(
            "one worker group", 'Any of these replaces DJBUS["WORKERS"].'
        )
        sizing.add_argument("--processes", metavar="N", help="Worker processes (default 1).")
        sizing.add_argument("--threads", metavar="N", help="Threads in each (default 4).")
        sizing.add_argument("--coroutines", metavar="N", help="Async jobs at once in each.")
        sizing.add_argument(
            "--queues",
            metavar="A,B",
            action="append",
            help='Queues to serve; * stands for any text (default "*").',
        )
        add = parser.add_argument
        add("--group", metavar="NAME", action="append", help='Only these of DJBUS["WORKERS"].')
        add("--only", type=_lowercase, choices=("workers", "scheduler"), help="Only this role.")
        add("--burst", action="store_true", help="Exit once nothing is due.")
        add("--reload", action="store_true", help="Start anew when the code changes.")
        add("--health-port", metavar="N", help="Serve /livez, /readyz and /metrics on this port.")
        add("--health-host", default="127.0.0.1", help="And on this address (default: loopback).")
        add("--log-format", type=_lowercase, choices=("text", "json"), default="text")
        add("--child", choices=main.ROLES, help=argparse.SUPPRESS)

    def run_from_argv(self, argv: list[str]) -> None:
        if argv == sys.argv:
            # Children then go through whatever the project's manage.py sets up.
            self._command = tuple(map(str, get_child_arguments()))
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> str | None:
        options["skip_checks"] |= bool(options["child"])
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        terminal.ignore_closed_output()
        try:
            if options["child"]:
                main.serve_as_child()
                return
            launch = self._launch(options)
            if options["reload"] and not launch.is_reloaded:
                logs.configure(launch.verbosity, "reloader", launch.log_format)
                reloader.serve(self._command, one_at_a_time=launch.health is not None)
            else:
                # Imported here, since children start faster without it.
                from djbus.telemetry import health_port

                main.supervise(launch, self._print, health_port.export)
        except BusError as error:
            raise CommandError(error) from error

    def _launch(self, options: dict[str, Any]) -> main.Launch:
        own_process = self._command != spawn.module_command()
        if options["reload"] and (options["burst"] or not own_process):
            raise CommandError("--reload works only from the command line, and not with --burst.")
        try:
            port = options["health_port"]
            health = (
                None if port is None else (options["health_host"], values.whole(port, 0, 65535))
            )
        except ValueError as error:
            raise CommandError(f"--health-port {error}.") from None
        return main.Launch(
            self._command,
            _groups(options),
            has_scheduler=options["only"] != "workers",
            burst=options["burst"],
            verbosity=options["verbosity"],
            log_format=options["log_format"],
            health=health,
            is_reloaded=reloader.is_reloaded(),
            sets_title=own_process,
        )

    def _print(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _listed(given: str | list[str]) -> list[str]:
    lists = [given] if isinstance(given, str) else given
    return values.split(",".join(lists))


def _groups(options: dict[str, Any]) -> tuple[WorkerGroup, ...]:
    sizing = {name: options[name] for name in _SIZING if options[name] is not None}
    if options["only"] == "scheduler":
        if sizing or options["group"]:
            raise CommandError("--only scheduler starts no workers, so it takes no worker group.")
        return ()
    if sizing and options["group"]:
        raise CommandError(f"--group names groups of the settings, which --{min(sizing)} replaces.")
    if "queues" in sizing:
        sizing["queues"] = _listed(sizing["queues"])
    for name, value in sizing.items():
        try:
            sizing[name] = GROUP[name](value)
        except ValueError as error:
            raise CommandError(f"--{name} {error}.") from None
    if sizing:
        return (WorkerGroup(**sizing),)
    known = {group.name: group for group in conf.current().workers}
    by_lowercase = {name.casefold(): group for name, group in known.items()}
    chosen = []
    for name in _listed(options["group"]) if options["group"] else known:
        if (group := known.get(name) or by_lowercase.get(name.casefold())) is None:
            raise CommandError(
                f"There is no worker group {name!r}. {values.suggestion(name, known)}"
            )
        chosen.append(group)
    if not chosen:
        raise CommandError(f"--group names no worker group. {values.suggestion('', known)}")
    return tuple(dict.fromkeys(chosen))
