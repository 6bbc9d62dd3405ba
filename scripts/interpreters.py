"""`python -m scripts.interpreters OLDEST NEWEST`: print the path of a Python in that range.

It is the machine's newest that fits, or else conda-forge's.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from scripts.devdb import conda

Version = tuple[int, ...]

PROGRAM = "python3.[0-9][0-9]"
REPORT = "import ensurepip, ssl, sys; print('%d.%d' % sys.version_info[:2])"


def parse(version: str) -> Version:
    return tuple(map(int, version.split(".")))


def candidates() -> Iterator[Path]:
    # pyenv's shims answer only for the selected version.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    places = [(Path(folder), PROGRAM) for folder in os.get_exec_path()]
    for folder, pattern in [*places, (pyenv, f"versions/3.*/bin/{PROGRAM}")]:
        with suppress(PermissionError):
            yield from folder.glob(pattern)


def version_of(python: Path) -> Version | None:
    try:
        done = subprocess.run([python, "-c", REPORT], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return parse(done.stdout)


def find(oldest: str, newest: str) -> Path:
    fitting = {
        version: python
        for python in reversed(list(candidates()))
        if (version := version_of(python)) and parse(oldest) <= version <= parse(newest)
    }
    if fitting:
        return fitting[max(fitting)]
    return conda.install(f"python-{newest}", f"python {newest}.*") / "python3"


if __name__ == "__main__":
    print(find(*sys.argv[1:]))
