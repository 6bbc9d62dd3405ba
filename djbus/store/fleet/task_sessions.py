"""The sessions of a worker's tasks, named so that they can be ended once the worker is lost.

PostgreSQL takes hours to notice that a host has lost its network or its power. Until then that
host's transactions keep their locks, and the next runs of its jobs would wait for them.
"""

import logging
import zlib
from contextlib import suppress

from psycopg import errors

from djbus import conf
from djbus.db import Call, Link

logger = logging.getLogger("djbus")

# The transaction of a lost process is ended after this many leases, even if nobody waits for it.
_LEASES = 5
# Sessions are looked at this often while a lost process has a transaction, and otherwise seldom.
_CLOSELY, _SELDOM = 1, 30
# By alias, the name of this process's task sessions, unless the project gives them one.
names: dict[str, str] = {}


def adopt(schema: str, process: str) -> None:
    """From now on, what tasks open on djbus's database belongs to that worker."""
    names[conf.current().database] = name(schema, process)


def name(schema: str, process: str) -> str:
    """The `application_name`. It leaves out the host, since PostgreSQL keeps only 63 bytes."""
    _, pid, nonce = process.rsplit(":", 2)
    return f"{_prefix(schema)}{pid}:{nonce}"


def _prefix(schema: str) -> str:
    # Another project may have its own djbus, and so its own processes, in the same database.
    return f"djbus-task {zlib.crc32(schema.encode()):08x} "


def end_lost(link: Link, schema: str, lease: float) -> float:
    """End those of lost processes that are in the way. Gives the seconds until the next look."""
    rows = []
    # A database may keep `pg_terminate_backend` from this role.
    with suppress(errors.InsufficientPrivilege):
        [rows] = link.run(Call("end_lost_sessions", [_prefix(schema), lease * _LEASES]))
    if ended := [str(pid) for pid, was_ended in rows if was_ended]:
        message = "Database sessions of a lost worker were ended, to free their locks: %s."
        logger.warning(message, ", ".join(ended))
    return _CLOSELY if rows else _SELDOM
