"""`python3 scripts/environment.py EXTRA`: print the Python of an up-to-date virtual environment.

DJBUS_VENV    where it is; `.venv` in the clone unless set
DJBUS_PYTHON  the interpreter to make it with; else the first Python 3.11+ found
DJBUS_DJANGO  a version specifier for Django, such as `~=5.2.0`

This file must run on an older `python3` too, such as that of macOS, to look for a newer one.
"""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

CLONE = Path(__file__).resolve().parent.parent
SUITABLE = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"


def prepare(extra: str) -> Path:
    """The environment's Python, with the clone and this extra of pyproject.toml installed."""
    folder = CLONE / (os.environ.get("DJBUS_VENV") or ".venv")
    python = folder / "bin" / "python"
    django = "Django" + os.environ.get("DJBUS_DJANGO", "")
    inputs = (CLONE / "pyproject.toml").read_bytes() + bytes(CLONE) + django.encode()
    fingerprint = hashlib.sha256(inputs).hexdigest()
    stamp = folder / f".installed-{extra}"

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not python.exists() or is_other_than_named(python):
            create(folder)
        if not stamp.exists() or stamp.read_text() != fingerprint:
            print(f"Installing djbus[{extra}] in {folder}", file=sys.stderr)
            if not (folder / "bin" / "pip").exists():
                run(str(python), "-m", "ensurepip", "--default-pip")
            run(str(python), "-m", "pip", "install", "-q", "-e", f"{CLONE}[{extra}]", django)
            stamp.write_text(fingerprint)
    return python


def is_other_than_named(python: Path) -> bool:
    if not os.environ.get("DJBUS_PYTHON"):
        return False
    return subprocess.check_output([python, "-VV"]) != subprocess.check_output(
        [interpreter(), "-VV"]
    )


def create(folder: Path) -> None:
    # What the previous interpreter left behind.
    for leftover in [*folder.glob("bin/python*"), *folder.glob(".installed-*")]:
        leftover.unlink()
    run(interpreter(), "-m", "venv", str(folder))


def interpreter() -> str:
    named = os.environ.get("DJBUS_PYTHON")
    candidates = (
        [named] if named else [sys.executable, *(f"python3.{n}" for n in range(15, 10, -1))]
    )
    for candidate in filter(shutil.which, candidates):
        if subprocess.run([candidate, "-c", SUITABLE], capture_output=True).returncode == 0:
            return candidate
    sys.exit(
        f"djbus needs Python 3.11 or later with its venv module, and {candidates[0]} is not that. "
        "Install it (python3-venv on Debian and Ubuntu), or name one in DJBUS_PYTHON."
    )


def run(*command: str) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\nCould not prepare the environment: {shlex.join(command)} failed.")


if __name__ == "__main__":
    print(prepare(sys.argv[1]))
