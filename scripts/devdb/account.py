"""The account that PostgreSQL runs as: ours, unless we are root, which it refuses."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

from scripts.devdb.errors import ServerError


def unprivileged() -> pwd.struct_passwd | None:
    if os.geteuid() != 0:
        return None
    for name in ("postgres", "nobody"):
        try:
            return pwd.getpwnam(name)
        except KeyError:
            continue
    raise ServerError(
        "PostgreSQL does not run as root, and there is no 'postgres' or 'nobody' account. "
        "Add one, or set DJBUS_DATABASE_URL."
    )


def process_options() -> dict[str, Any]:
    """The `subprocess` keywords that run a PostgreSQL program as that account."""
    # PGDATA, PGPORT and the like describe some other server. Without LC_ALL, the postmaster
    # does not start on macOS.
    options: dict[str, Any] = {
        "cwd": "/",
        "env": {"PATH": os.defpath, "LC_ALL": "C"},
        "stdin": subprocess.DEVNULL,
    }
    if user := unprivileged():
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    return options


def can_enter(folder: Path) -> bool:
    return subprocess.run(["test", "-x", folder], **process_options()).returncode == 0


def hand_over(path: Path) -> None:
    if user := unprivileged():
        os.chown(path, user.pw_uid, user.pw_gid)
