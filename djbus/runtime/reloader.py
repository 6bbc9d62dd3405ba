"""`--reload`: a process that keeps a `runbus` going, and starts it anew when the code changes."""

import logging
import os
import subprocess
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import sleep

from django.apps import apps
from django.utils.autoreload import StatReloader

from djbus.runtime.dev_server import SITE_URL, DevServer
from djbus.runtime.process import posix, spawn
from djbus.runtime.process.sockets import Waker
from djbus.runtime.process.stop_request import StopRequest

logger = logging.getLogger("djbus")

# Set for the `runbus` that the reloader starts, which takes orders on its standard input.
_VARIABLE = "DJBUS_RELOADED"
_DRAIN, _HURRY = b"d", b"h"
_CHECK_EVERY = 0.3


def is_reloaded() -> bool:
    return bool(os.environ.pop(_VARIABLE, None))


def follow(stop: StopRequest) -> None:
    """Stop as the reloader says, and drain if it has gone."""

    def wait() -> None:
        while order := os.read(0, 1):
            stop.is_hurried |= order == _HURRY
            stop.wants_drain = True
        stop.wants_drain = True

    threading.Thread(target=wait, name="reloader", daemon=True).start()


class _ProjectFiles(StatReloader):
    """Django's watcher, without installed packages. Its own loop would miss a new file."""

    def __init__(self) -> None:
        super().__init__()
        paths = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
        self._installed = tuple(str(Path(path).resolve()) for path in paths)
        for app in apps.get_app_configs():
            folder = Path(app.path).resolve()
            if app.name != "djbus" and not any(map(folder.is_relative_to, self._installed)):
                self.watch_dir(folder, "**/*.py")

    def watched_files(self, include_globs: bool = True) -> Iterator[Path]:
        files = super().watched_files(include_globs)
        return (file for file in files if not str(file).startswith(self._installed))


def serve(command: tuple[str, ...], *, one_at_a_time: bool, server: DevServer | None) -> None:
    """The old `runbus` drains while the new one works, unless they would want the same port."""
    posix.set_title("reloader")
    stop, files = StopRequest(), _ProjectFiles()
    times, needs_start = dict(files.snapshot_files()), True
    # Each `runbus`, with the last order that it was given.
    running: dict[subprocess.Popen[bytes], bytes] = {}
    with Waker().on_stop_signal(stop.on_signal, until_exit=True):
        while running or not stop.wants_drain:
            if (now := dict(files.snapshot_files())) != times and not stop.wants_drain:
                changed = min(file for file in {*now, *times} if now.get(file) != times.get(file))
                logger.info("%s has changed, so runbus starts anew.", str(changed))
                times, needs_start = now, True
                if server:
                    server.has_new_code = True
            for process in running if needs_start or stop.wants_drain else ():
                if (order := _HURRY if stop.is_hurried else _DRAIN) != running[process]:
                    running[process] = order
                    _tell(process, order)
            if needs_start and not stop.wants_drain and not (one_at_a_time and running):
                needs_start = False
                running[_start(command, server)] = b""
            if server and stop.wants_drain:
                server.stop()
            elif server:
                server.keep_going()
            sleep(_CHECK_EVERY)
            for process in [one for one in running if one.poll() is not None]:
                del running[process]
                # This closes the pipe.
                process.communicate()
                if process.returncode and not stop.wants_drain:
                    logger.error("runbus has ended. It starts anew when a file changes.")
        if server:
            server.stop()


def _tell(process: subprocess.Popen[bytes], order: bytes) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), order)


def _start(command: tuple[str, ...], server: DevServer | None) -> subprocess.Popen[bytes]:
    environment = {**spawn.environment_for(command), _VARIABLE: "1"}
    if server:
        environment[SITE_URL] = server.url
    # A session of its own keeps a terminal's signals from a `runbus` that is still starting.
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
