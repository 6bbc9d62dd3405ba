"""Hostages: jobs that run until they are let go, so that a fault is sure to catch one running."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Captive(NamedTuple):
    """One run of a hostage."""

    claim: int
    job: int
    pid: int


class Hold:
    """A folder with a file for each run, which goes on until its file is gone."""

    def __init__(self, folder: Path, token: str) -> None:
        self._path = folder / f"hold-{token}"

    def open(self) -> None:
        self._path.mkdir()

    def stay(self, job: int, claim: int) -> None:
        file = self._file_of(Captive(claim, job, os.getpid()))
        with suppress(FileNotFoundError):
            file.touch()
        while file.exists():
            time.sleep(0.02)

    def latest(self) -> Captive | None:
        found = (Captive(*map(int, file.name.split("-"))) for file in self._path.iterdir())
        return max(found, default=None)

    def let_go(self, captive: Captive) -> None:
        self._file_of(captive).unlink()

    def close(self) -> None:
        # The folder is renamed first, so that no further run can add its file to it.
        shutil.rmtree(self._path.rename(self._path.with_name(f"{self._path.name}-over")), True)

    def _file_of(self, captive: Captive) -> Path:
        return self._path / "-".join(map(str, captive))
