"""Programs from conda-forge, for a machine that lacks them."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.devdb import folders
from scripts.devdb.errors import ServerError

INSTALLER = Path(__file__).with_name("conda_installer.py")


def install(label: str, spec: str) -> Path:
    """Install a package for this clone, once for each label, and return its `bin` folder."""
    name = f"conda-{label}"
    with folders.locked(name):
        prefix = folders.kept_folder(name)
        complete = prefix / ".complete"
        if not complete.exists():
            print(f"Installing {spec} from conda-forge in {prefix}", file=sys.stderr)
            _download(spec, prefix)
            complete.touch()
    return prefix / "bin"


def _download(spec: str, prefix: Path) -> None:
    # Both py-rattler and its cache are needed only once, so neither is left on the machine.
    with tempfile.TemporaryDirectory(dir=prefix) as scratch:
        if importlib.util.find_spec("rattler") is None:
            _python("-m", "pip", "install", "--quiet", "--target", scratch, "py-rattler>=0.22")
        _python("-P", str(INSTALLER), spec, str(prefix), f"{scratch}/cache", PYTHONPATH=scratch)


def _python(*arguments: str, **environment: str) -> None:
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # What root installs, PostgreSQL's account must be able to read.
        umask=0o022,
    )
    if done.returncode:
        raise ServerError(
            f"Could not install from conda-forge:\n{done.stdout}\n"
            "Install the program with your package manager instead."
        )
