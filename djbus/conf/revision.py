"""Which version of the project's code this process runs."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from djbus import conf
from djbus.conf import values

VARIABLES = (
    "DJBUS_REVISION",
    "KAMAL_VERSION",
    "HEROKU_BUILD_COMMIT",
    "HEROKU_SLUG_COMMIT",
    "RENDER_GIT_COMMIT",
    "RAILWAY_GIT_COMMIT_SHA",
    "FLY_IMAGE_REF",
)
_adopted: str | None = None


class Revision(NamedTuple):
    name: str
    source: str


def find() -> Revision | None:
    for text, source in _candidates():
        try:
            return Revision(values.name(text), source)
        except ValueError:
            continue
    return None


def name() -> str:
    """Return the name of the revision, or "" if no source gives one."""
    return found.name if (found := find()) else ""


def adopt(name: str) -> None:
    """Have a child of `runbus` go by its supervisor's revision, whatever is on disk by now."""
    global _adopted
    _adopted = name


def of_worker() -> str:
    """The revision to store with an outcome. Outside `runbus`, only the setting gives one."""
    return (conf.current().revision or "") if _adopted is None else _adopted


def _candidates() -> Iterator[tuple[str | None, str]]:
    yield conf.current().revision, 'DJBUS["REVISION"]'
    for variable in VARIABLES:
        yield os.environ.get(variable), variable
    folders = [Path(getattr(settings, "BASE_DIR", None) or Path.cwd()), Path.cwd()]
    for folder in folders:
        yield _first_line(folder / "REVISION"), "the REVISION file"
    yield _git_head(folders[0]), "git HEAD"


def _first_line(path: Path) -> str | None:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(4096).strip().partition("\n")[0]
    except (OSError, UnicodeError):
        return None


def _git_head(folder: Path) -> str | None:
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
