"""`watchdog.py OWNER FOLDER`: remove a private server once its owner has gone or is done with it.

It imports only the standard library, to be small and quick to start.
"""

import os
import select
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

PATIENCE = 15


def wait_for_end_of(owner: int) -> None:
    # The pipe closes when the owner dies, unless a fork of the owner holds it too.
    while os.getppid() == owner and not select.select([sys.stdin], [], [], 0.2)[0]:
        pass


def end_server(pid_file: Path) -> None:
    with suppress(FileNotFoundError, ProcessLookupError, ValueError):
        pid = abs(int(pid_file.read_text().partition("\n")[0]))
        os.kill(pid, signal.SIGQUIT)
        os.kill(pid, signal.SIGCONT)
        deadline = time.monotonic() + PATIENCE
        while pid_file.exists():
            os.kill(pid, signal.SIGKILL if time.monotonic() > deadline else 0)
            if time.monotonic() > deadline:
                return
            time.sleep(0.01)


def remove(folder: Path) -> None:
    # The owner may have died while initdb or a starting server was still writing here.
    deadline = time.monotonic() + PATIENCE
    while folder.exists() and time.monotonic() < deadline:
        end_server(folder / "data" / "postmaster.pid")
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    wait_for_end_of(int(sys.argv[1]))
    remove(Path(sys.argv[2]))
