"""Other sessions' locks on djbus's tables, in words for the log."""

import contextlib
import logging

import psycopg

from djbus.db.session import Session

logger = logging.getLogger("djbus")

# This tests the rows `l` of `pg_locks`, `c` of `pg_class` and `a` of `pg_stat_activity`. These
# modes keep out writes. A request that has yet to be granted does so too, as all who come later
# queue behind it. Autovacuum is left out, since it gives way.
KEEPS_OUT_WRITES = """
    l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND l.mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
    AND c.relkind = 'r' AND starts_with(c.relname, 'djbus_')
    AND l.pid IS DISTINCT FROM pg_backend_pid() AND (a.pid IS NULL OR a.usesysid IS NOT NULL)
"""
_OLDEST = f"""
    SELECT coalesce('Session ' || l.pid, 'A prepared transaction'), l.granted, c.relname::text
    FROM pg_locks l JOIN pg_class c ON c.oid = l.relation LEFT JOIN pg_stat_activity a USING (pid)
    WHERE {KEEPS_OUT_WRITES} ORDER BY l.granted DESC, a.xact_start, c.relname LIMIT 1
"""


def describe() -> str:
    """Name the oldest lock. The text is empty if there is none, or the database does not say."""
    with contextlib.suppress(psycopg.Error), contextlib.closing(Session("locks", "")) as session:
        for who, is_granted, table in session.execute(_OLDEST)[0]:
            return f"{who} {'has locked' if is_granted else 'waits to lock'} the table {table}."
    return ""


def log_for(process: str) -> None:
    if lock := describe():
        logger.warning("%s That may be what process %s waits for.", lock, process)
