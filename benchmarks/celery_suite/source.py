"""Celery's tests, which only its source distribution has."""

import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path

VERSION = metadata.version("celery")


def download(folder: Path) -> Path:
    """The root of the installed version's tests, which are fetched into the folder once."""
    root = folder / f"celery-{VERSION}"
    if not root.exists():
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        subprocess.run([*pip, "--no-binary", "celery", f"celery=={VERSION}"], check=True)
        # The package itself is left out, so that the tests import the installed one.
        wanted = (f"{root.name}/t/", f"{root.name}/pyproject.toml")
        with tarfile.open(folder / f"{root.name}.tar.gz") as archive:
            members = [member for member in archive if member.name.startswith(wanted)]
            archive.extractall(folder, members, filter="data")
    return root
