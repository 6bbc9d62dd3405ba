"""Killing the programs that a child's jobs started, which would overlap those jobs' reruns.

Once their parent has gone, only a mark in their environment tells whose they were. A process group
would miss those in sessions of their own, and take the child out of reach of a signal to the
supervisor's group.

This file is also run as a script once a supervisor has died, so it imports nothing of djbus.
"""

import logging
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil

logger = logging.getLogger("djbus")

# A program may start another between being found and being killed.
_MOST_ROUNDS = 5


def kill_with_descendants(pid: int) -> None:
    """The process goes first, or its task would see a program fail and spend an attempt on that."""
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    os.kill(pid, signal.SIGKILL)
    _kill(descendants)


def kill_marked(variable: str, mark: str, owner: str) -> None:
    seen, killed = set[psutil.Process](), 0
    for _ in range(_MOST_ROUNDS):
        if not (found := _find_marked(variable, mark) - seen):
            break
        seen |= found
        killed += _kill(found)
    if killed:
        logger.warning("Programs that %s left running were killed: %s in all.", owner, killed)


def _kill(programs: Iterable[psutil.Process]) -> int:
    killed = 0
    for program in programs:
        # psutil refuses if the pid has passed to another process.
        with suppress(psutil.Error):
            program.kill()
            killed += 1
    return killed


def _find_marked(variable: str, mark: str) -> set[psutil.Process]:
    found = set[psutil.Process]()
    with suppress(psutil.Error, OSError):
        own_start = psutil.Process().create_time()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                is_younger = process.create_time() >= own_start
                if is_younger and mark in process.environ().get(variable, ""):
                    found.update([process, *process.children(recursive=True)])
    return found


if __name__ == "__main__":
    kill_marked(*sys.argv[1:])
