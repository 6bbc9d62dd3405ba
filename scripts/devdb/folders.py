"""Where servers and their programs are kept."""

import fcntl
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.devdb import account
from scripts.devdb.errors import ServerError

CLONE = Path(__file__).resolve().parents[2]

# Named after the clone's path, so that a copy of the clone does not adopt the original's server.
STATE = CLONE / ".dev" / hashlib.sha256(bytes(CLONE)).hexdigest()[:8]


def temporary_folder(prefix: str, preferred: str | None = None) -> Path:
    """A new folder at a path that PostgreSQL's account can follow."""
    for parent in (preferred or tempfile.gettempdir(), "/tmp"):
        if account.can_enter(Path(parent)):
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            folder.chmod(0o711)
            return folder.resolve()
    raise ServerError("PostgreSQL's account can enter no temporary folder. Set TMPDIR to one.")


def kept_folder(name: str) -> Path:
    """A folder that lasts from run to run. Call it with `locked(name)` held.

    It is inside the clone, unless only root can get there. Then the clone holds a link to it.
    """
    folder = STATE / name
    if not folder.exists():
        folder.unlink(missing_ok=True)
        if account.can_enter(STATE):
            folder.mkdir()
            folder.chmod(0o711)
        else:
            folder.symlink_to(temporary_folder(f"djbus-{name}-", preferred="/var/tmp"))
    return folder.resolve()


def remove_kept_folder(name: str) -> None:
    folder = STATE / name
    if folder.exists():
        shutil.rmtree(folder.resolve())
    folder.unlink(missing_ok=True)


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Keep the clone's other processes away from whatever has this name."""
    STATE.mkdir(parents=True, exist_ok=True)
    with (STATE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
