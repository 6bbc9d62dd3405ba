"""The processes that a trial starts, with their children."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from benchmarks.exceptions import TrialError

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 120
GRACE = 1


@dataclass(frozen=True)
class Memory:
    """Bytes, summed over some processes. Only Linux reports PSS."""

    rss: int
    pss: int | None

    @classmethod
    def of(cls, pids: Iterable[int]) -> Self:
        readings = [psutil.Process(pid).memory_full_info() for pid in pids]
        pss = sum(reading.pss for reading in readings) if psutil.LINUX else None
        return cls(sum(reading.rss for reading in readings), pss)


class Workers:
    """Runs commands for the length of a `with` block, and shows their output if it fails."""

    def __init__(self, commands: Sequence[Sequence[str]]) -> None:
        self.commands = commands
        self._started: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        self._output = tempfile.TemporaryFile("a+b")
        for command in self.commands:
            self._started.append(
                subprocess.Popen(
                    command,
                    cwd=ROOT,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=subprocess.STDOUT,
                )
            )
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stop()
        with self._output:
            self._output.seek(0)
            if error and (output := self._output.read()[-4000:].decode(errors="replace")):
                error.add_note(f"The output of `{' '.join(self.commands[0])}` ends:\n{output}")

    def family(self) -> list[psutil.Process]:
        """The living processes: workers, supervisors and whatever else they started."""
        family = []
        for process in self._started:
            if process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    parent = psutil.Process(process.pid)
                    family += [parent, *parent.children(recursive=True)]
        return family

    def watch(self, condition: Callable[[], bool], *, until: float, every: float = 0.01) -> bool:
        """Whether the condition came true before the monotonic clock reached `until`."""
        while not condition():
            for process in self._started:
                if (status := process.poll()) is not None:
                    raise TrialError(f"A process that the trial needs ended with status {status}.")
            if time.monotonic() >= until:
                return False
            time.sleep(every)
        return True

    def wait(self, condition: Callable[[], bool], what: str, *, every: float = 0.01) -> None:
        if not self.watch(condition, until=time.monotonic() + PATIENCE, every=every):
            raise TrialError(f"Waited {PATIENCE} s in vain for {what}.")

    def await_port(self, port: int, who: str) -> None:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait(listens, f"{who} to listen")

    def _stop(self) -> None:
        family = self.family()
        for process in self._started:
            process.terminate()
        deadline = time.monotonic() + GRACE
        for process in self._started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for process in self._started:
            process.wait()
