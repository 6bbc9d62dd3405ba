"""`--reload`: a process that keeps a `runbus` going, and starts it anew when the code changes."""

import logging
import os
import subprocess
import sysconfig
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from time import sleep

from django.apps import apps
from django.utils.autoreload import iter_all_python_module_files

from djbus.runtime.process import posix, spawn
from djbus.runtime.process.waker import Waker

logger = logging.getLogger("djbus")

# Set for the `runbus` below, which drains when its standard input is closed.
_VARIABLE = "DJBUS_RELOADED"
_LOOK_EVERY = 0.3


def is_below_one() -> bool:
    return bool(os.environ.pop(_VARIABLE, None))


def when_let_go(drain: Callable[[], None]) -> None:
    def wait() -> None:
        while os.read(0, 1):
            continue
        drain()

    threading.Thread(target=wait, name="reloader", daemon=True).start()


def _times() -> dict[Path, int]:
    """Of the project's own files: those that are imported, and all in its apps."""
    paths = sysconfig.get_paths()
    foreign = [Path(paths[name]).resolve() for name in ("stdlib", "purelib", "platlib")]
    folders = [Path(app.path).resolve() for app in apps.get_app_configs() if app.name != "djbus"]
    own = [folder for folder in folders if not any(map(folder.is_relative_to, foreign))]
    files = {
        *iter_all_python_module_files(),
        *(one for folder in own for one in folder.rglob("*.py")),
    }
    times = {}
    for file in files:
        if not str(file).startswith(tuple(map(str, foreign))):
            try:
                times[file] = file.stat().st_mtime_ns
            except OSError:
                continue
    return times


def serve(command: Sequence[str], *, one_at_a_time: bool) -> None:
    """The old `runbus` drains while the new one works, unless they would want the same port."""
    posix.set_title("reloader")
    stops: list[None] = []
    obeyed, times, wanted = 0, _times(), True
    running: list[subprocess.Popen[bytes]] = []
    with Waker().on_stop_signal(lambda: stops.append(None)):
        while running or not stops:
            if (now := _times()) != times and not stops:
                changed = min(file for file in {*now, *times} if now.get(file) != times.get(file))
                logger.info("%s has changed, so runbus starts anew.", str(changed))
                times, wanted = now, True
            for process in running if wanted or stops else ():
                _let_go(process)
                if len(stops) > max(obeyed, 1):
                    process.terminate()
            obeyed = len(stops)
            if wanted and not stops and not (one_at_a_time and running):
                wanted = False
                running.append(_start(command))
            sleep(_LOOK_EVERY)
            for process in [one for one in running if one.poll() is not None]:
                running.remove(process)
                _let_go(process)
                if process.returncode and not stops:
                    logger.error("runbus has ended. It starts anew when a file changes.")


def _let_go(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    process.stdin.close()


def _start(command: Sequence[str]) -> subprocess.Popen[bytes]:
    environment = {**spawn.environment_for(tuple(command)), _VARIABLE: "1"}
    # In a session of its own, so that one Ctrl-C does not reach it as two.
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
