"""`--reload`: a process that keeps a `runbus` going, and starts it anew when the code changes."""

import logging
import os
import subprocess
import sysconfig
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from time import sleep

from django.apps import apps
from django.utils.autoreload import StatReloader

from djbus.runtime.process import posix, spawn
from djbus.runtime.process.sockets import Waker

logger = logging.getLogger("djbus")

# Set for the `runbus` that the reloader starts, which drains when its standard input is closed.
_VARIABLE = "DJBUS_RELOADED"
_CHECK_EVERY = 0.3


def is_reloaded() -> bool:
    return bool(os.environ.pop(_VARIABLE, None))


def on_stdin_closed(drain: Callable[[], None]) -> None:
    def wait() -> None:
        while os.read(0, 1):
            continue
        drain()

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


def serve(command: tuple[str, ...], *, one_at_a_time: bool) -> None:
    """The old `runbus` drains while the new one works, unless they would want the same port."""
    posix.set_title("reloader")
    stop_requests: list[None] = []
    files = _ProjectFiles()
    stops_handled, times, needs_start = 0, dict(files.snapshot_files()), True
    running: list[subprocess.Popen[bytes]] = []
    with Waker().on_stop_signal(lambda: stop_requests.append(None)):
        while running or not stop_requests:
            if (now := dict(files.snapshot_files())) != times and not stop_requests:
                changed = min(file for file in {*now, *times} if now.get(file) != times.get(file))
                logger.info("%s has changed, so runbus starts anew.", str(changed))
                times, needs_start = now, True
            for process in running if needs_start or stop_requests else ():
                _drain(process)
                if len(stop_requests) > max(stops_handled, 1):
                    process.terminate()
            stops_handled = len(stop_requests)
            if needs_start and not stop_requests and not (one_at_a_time and running):
                needs_start = False
                running.append(_start(command))
            sleep(_CHECK_EVERY)
            for process in [one for one in running if one.poll() is not None]:
                running.remove(process)
                _drain(process)
                if process.returncode and not stop_requests:
                    logger.error("runbus has ended. It starts anew when a file changes.")


def _drain(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    process.stdin.close()


def _start(command: tuple[str, ...]) -> subprocess.Popen[bytes]:
    environment = {**spawn.environment_for(command), _VARIABLE: "1"}
    # In this process's session it would get each Ctrl-C twice, and skip its drain.
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
