"""Finding PostgreSQL's programs."""

import functools
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.devdb import account, conda
from scripts.devdb.errors import ServerError

OLDEST_MAJOR = 15

# Packages that keep the server off the PATH.
INSTALL_PATTERNS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "opt/local/lib/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


@dataclass(frozen=True)
class Binaries:
    folder: Path
    major: int


def find_binaries() -> Binaries:
    """Those in `DJBUS_PG_BIN`, else the machine's newest, else conda-forge's."""
    named = os.environ.get("DJBUS_PG_BIN")
    return _require(Path(named), "DJBUS_PG_BIN") if named else _discover()


def install_binaries() -> Path:
    return conda.install("postgresql", f"postgresql >={OLDEST_MAJOR}")


@functools.cache
def _discover() -> Binaries:
    usable = [found for folder in dict.fromkeys(_candidates()) if (found := _inspect(folder))]
    if usable:
        return max(usable, key=lambda found: found.major)
    return _require(install_binaries(), "conda-forge's package")


def _candidates() -> Iterator[Path]:
    for folder in os.get_exec_path():
        if os.access(program := Path(folder, "postgres"), os.X_OK):
            yield program.resolve().parent
    for pattern in INSTALL_PATTERNS:
        yield from Path("/").glob(pattern)


def _inspect(folder: Path) -> Binaries | None:
    if not os.access(folder / "initdb", os.X_OK):
        return None
    try:
        answer = subprocess.run(
            [folder / "postgres", "--version"],
            capture_output=True,
            text=True,
            **account.process_options(),
        )
    except OSError:
        return None
    version = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    if version is None or int(version[1]) < OLDEST_MAJOR:
        return None
    return Binaries(folder, int(version[1]))


def _require(folder: Path, origin: str) -> Binaries:
    if found := _inspect(folder.resolve()):
        return found
    user = account.unprivileged()
    raise ServerError(
        f"{origin}: {folder} has no initdb and postgres of version {OLDEST_MAJOR} or later "
        f"that {f'the account {user.pw_name!r}' if user else 'you'} can run. "
        "Set DJBUS_PG_BIN to a folder that has, or DJBUS_DATABASE_URL to a running server."
    )
