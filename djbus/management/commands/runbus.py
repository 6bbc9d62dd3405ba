import argparse
import os
import select
import signal
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.autoreload import get_child_arguments

from djbus import conf, private_apis
from djbus.conf import values
from djbus.conf.reading import GROUP
from djbus.conf.schema import WorkerGroup
from djbus.exceptions import BusError

_SIZING = ("processes", "threads", "coroutines", "queues", "standby")
_UNIX_FEATURES = (
    (select, "poll"),
    (os, "register_at_fork"),
    (signal, "pthread_sigmask"),
    (signal, "SIGHUP"),
    (signal, "SIGKILL"),
    (signal, "SIGUSR2"),
)


def _lowercase(text: str) -> str:
    return text.strip().lower()


class Command(BaseCommand):
    help = "Run djbus's workers and scheduler until stopped."
    # The command line, if the process was started to be `runbus`.
    _command: tuple[str, ...] | None = None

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
        sizing.add_argument(
            "--standby", metavar="TIME", help="Take only jobs that have been ready for this long."
        )
        add = parser.add_argument
        add("--group", metavar="NAME", action="append", help='Only these of DJBUS["WORKERS"].')
        add("--only", type=_lowercase, choices=("workers", "scheduler"), help="Only this role.")
        add("--burst", action="store_true", help="Exit once nothing is due.")
        add("--reload", action="store_true", help="Start anew when the code changes.")
        add(
            "--serve",
            nargs="?",
            const="",
            metavar="ADDRESS:PORT",
            help="Run the development server too. Both start anew when the code changes.",
        )
        add("--health-port", metavar="N", help="Serve /livez, /readyz and /metrics on this port.")
        add("--health-host", default="127.0.0.1", help="And on this address (default: loopback).")
        add("--log-format", type=_lowercase, choices=("text", "json"), default="text")
        add("--child", help=argparse.SUPPRESS)

    def run_from_argv(self, argv: list[str]) -> None:
        if argv == sys.argv:
            # Children then go through whatever the project's manage.py sets up.
            self._command = tuple(map(str, get_child_arguments()))
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> str | None:
        options["skip_checks"] |= bool(options["child"])
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        flag = "--reload" if options["serve"] is None else "--serve"
        options["reload"] |= flag == "--serve"
        if options["reload"] and (options["burst"] or self._command is None):
            raise CommandError(f"{flag} works only from the command line, and not with --burst.")
        try:
            if private_apis.is_under_test_runner():
                _run_in_test(options)
            elif all(hasattr(module, name) for module, name in _UNIX_FEATURES):
                self._serve(options)
            else:
                raise CommandError(
                    "runbus needs the signals and processes of Linux, macOS or another Unix. On "
                    "Windows, run it in WSL or a container; the rest of djbus works there as it is."
                )
        except BusError as error:
            raise CommandError(error) from error

    def _serve(self, options: dict[str, Any]) -> None:
        # Imported here, since only Unix can import them.
        from djbus.runtime import extension, logs, main
        from djbus.runtime.process import spawn, terminal

        terminal.ignore_closed_output()
        terminal.flush_each_line()
        if options["child"]:
            main.serve_as_child()
            return
        from djbus.runtime import dev_server, reloader

        defaults = extension.current().group_defaults()
        launch = main.Launch(
            self._command or spawn.module_command(),
            tuple(group.with_defaults(defaults) for group in _groups(options)),
            has_scheduler=options["only"] != "workers",
            burst=options["burst"],
            verbosity=options["verbosity"],
            log_format=options["log_format"],
            health=_health_address(options),
            is_reloaded=reloader.is_reloaded(),
            sets_title=self._command is not None,
        )
        if options["reload"] and not launch.is_reloaded:
            logs.configure(launch.verbosity, "reloader", launch.log_format)
            server = None
            if options["serve"] is not None:
                address = dev_server.free_address(options["serve"])
                server = dev_server.DevServer(_runserver(launch.command, options), address)
            reloader.serve(launch.command, one_at_a_time=launch.health is not None, server=server)
        else:
            # Imported here, since children start faster without it.
            from djbus.telemetry import health_port

            main.supervise(launch, self._print, health_port.export)

    def _print(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _runserver(runbus: tuple[str, ...], options: dict[str, Any]) -> list[str]:
    """The same command line, with `runserver` and the flags of Django's that it shares."""
    flags = [f"--{name}={options[name]}" for name in ("settings", "pythonpath") if options[name]]
    flags += [
        f"--{name.replace('_', '-')}" for name in ("no_color", "force_color") if options[name]
    ]
    return [*runbus[: 1 - len(sys.argv)], "runserver", *flags]


def _run_in_test(options: dict[str, Any]) -> None:
    """A child would read the settings anew, and so reach the real databases and mail server."""
    from djbus.testing import burst

    groups = _groups(options)
    _health_address(options)
    if not options["burst"]:
        raise CommandError("In a test, runbus needs --burst. Or use djbus.testing.drain().")
    burst.run(groups, has_scheduler=options["only"] != "workers")


def _health_address(options: dict[str, Any]) -> tuple[str, int] | None:
    if (port := options["health_port"]) is None:
        return None
    try:
        return options["health_host"], values.whole(port, 0, 65535)
    except ValueError as error:
        raise CommandError(f"--health-port {error}.") from None


def _listed(given: str | list[str]) -> list[str]:
    lists = [given] if isinstance(given, str) else given
    return [name for text in lists for name in values.split(text)]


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
        return (WorkerGroup.of(WorkerGroup.name, sizing),)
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
