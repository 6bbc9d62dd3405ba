"""The programs that a crashed child's jobs had started, which would overlap those jobs' reruns.

Once their parent has gone, only a mark that they inherited tells whose they were. A process group
would miss those in sessions of their own, and take the child out of reach of a signal to the
supervisor's group.
"""

import logging
import os
import secrets
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

logger = logging.getLogger("djbus")

# The marks of a process and of its forebears, so a worker's covers a job's own process.
_VARIABLE = "DJBUS_LINEAGE"
# A program may start another between being found and being killed.
_MOST_ROUNDS = 5


class Orphans:
    def __init__(self) -> None:
        self._mark = secrets.token_hex(8)
        self.environment = {_VARIABLE: f"{os.environ.get(_VARIABLE, '')} {self._mark}".strip()}

    def kill(self, owner: str) -> None:
        # Here, so that a worker does not import it as it starts.
        import psutil

        seen, killed = set[psutil.Process](), 0
        for _ in range(_MOST_ROUNDS):
            if not (found := self._find() - seen):
                break
            seen |= found
            for program in found:
                # psutil refuses if the pid has passed to another process.
                with suppress(psutil.Error):
                    program.kill()
                    killed += 1
        if killed:
            logger.warning("Programs that %s left running were killed: %s in all.", owner, killed)

    def _find(self) -> "set[psutil.Process]":
        import psutil

        found = set[psutil.Process]()
        with suppress(psutil.Error, OSError):
            own_start = psutil.Process().create_time()
            for pid in psutil.pids():
                with suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    is_younger = process.create_time() >= own_start
                    if is_younger and self._mark in process.environ().get(_VARIABLE, ""):
                        found.add(process)
                        found.update(process.children(recursive=True))
        return found
