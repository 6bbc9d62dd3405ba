"""Killing the programs that a child's jobs started, which would overlap those jobs' reruns.

Once their parent has gone, only a mark in their environment tells whose they were. A process group
would miss those in sessions of their own, and take the child out of reach of a signal to the
supervisor's group.

This file is also run as a script once a supervisor has died, so it imports nothing of djbus. Each
worker turns into it as it leaves, and a shell runs it for whatever has not ended in time.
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


def kill_marked(variable: str, mark: str, owner: str, also: Iterable[psutil.Process] = ()) -> None:
    seen = set(also)
    killed = _kill(seen)
    for _ in range(_MOST_ROUNDS):
        if not (found := _find_marked(variable, mark) - seen):
            break
        seen |= found
        killed += _kill(found)
    if killed:
        logger.warning("Programs that %s left running were killed: %s in all.", owner, killed)


def _kill(programs: Iterable[psutil.Process]) -> int:
    """The oldest go first, so that no task sees its program fail."""
    killed = 0
    for program in sorted(programs, key=_start_of):
        # psutil refuses if the pid has passed to another process.
        with suppress(psutil.Error):
            program.kill()
            killed += 1
    return killed


def _start_of(program: psutil.Process) -> float:
    with suppress(psutil.Error):
        return program.create_time()
    return 0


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
    variable, mark, owner, patience = sys.argv[1:]
    psutil.wait_procs(_find_marked(variable, mark), float(patience))
    kill_marked(variable, mark, owner, also=psutil.Process().children(recursive=True))
