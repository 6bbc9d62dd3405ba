"""The soak's hosts: each is a `runbus` in a process group of its own, behind a proxy of its own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.soak.kinds import QUEUES, STANDBY
from tests.support.proxy import Proxy

ROOT = Path(__file__).resolve().parents[2]
_USUAL, _STANDBY = f"--queues={','.join(QUEUES)}", f"--standby={STANDBY}"
# The flags of each host.
SHAPES = (
    ("--processes=2", "--threads=4", _USUAL),
    ("--threads=8", _STANDBY),
    ("--threads=4", "--coroutines=16", _USUAL),
)


def environment(
    folder: Path, database: dict[str, Any], lease: float, revision: str
) -> dict[str, str]:
    given = {"folder": str(folder), "database": database, "lease": lease, "revision": revision}
    return {"DJANGO_SETTINGS_MODULE": "benchmarks.soak.settings", "SOAK": json.dumps(given)}


class Host:
    # The command that `runbus` is started through, if any.
    launcher: tuple[str, ...] = ()

    def __init__(self, number: int, folder: Path, proxy: Proxy, lease: float) -> None:
        self.name, self.proxy = f"host-{number + 1}", proxy
        self.log = folder / f"{self.name}.log"
        self._flags, self._folder, self._lease = SHAPES[number], folder, lease
        # Every supervisor that it has had. The last is the present one.
        self._supervisors: list[subprocess.Popen[bytes]] = []

    @property
    def supervisor(self) -> subprocess.Popen[bytes]:
        return self._supervisors[-1]

    def start(self, revision: str) -> None:
        variables = environment(self._folder, self.proxy.database, self._lease, revision)
        variables = {**os.environ, **variables, "PYTHONPATH": str(ROOT)}
        variables["SOAK_STANDBY"] = "yes" if _STANDBY in self._flags else ""
        # Each of the many interpreters would compile the package anew.
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        with self.log.open("ab") as log:
            self._supervisors.append(
                subprocess.Popen(
                    [*self.launcher, sys.executable, "-m", "django", "runbus", *self._flags],
                    cwd=self._folder,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )

    def has(self, pid: int) -> bool:
        with suppress(ProcessLookupError):
            return os.getpgid(pid) == self.supervisor.pid
        return False

    def signal(self, number: int, pid: int) -> bool:
        """False if that is no longer one of its processes."""
        with suppress(ProcessLookupError):
            if self.has(pid):
                os.kill(pid, number)
                return True
        return False

    def signal_all(self, number: int) -> None:
        os.killpg(self.supervisor.pid, number)

    def processes(self) -> list[psutil.Process]:
        """All that its supervisors, past and present, have running."""
        groups = {supervisor.pid for supervisor in self._supervisors}
        found = []
        for process in psutil.process_iter():
            # A zombie has no working directory, and a stranger with a reused id has another.
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) in groups and process.cwd() == str(self._folder):
                    found.append(process)
        return found

    def destroy(self) -> None:
        while left := self.processes():
            for process in left:
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL)
        for supervisor in self._supervisors:
            supervisor.wait()
