"""Installing this code's set of routines, and dropping the sets that no release calls any more."""

import re
from typing import Any

from django.db import DatabaseError, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from djbus.db import routines

# The routines of the first release end in this, and its processes do not say which set they call.
_FIRST_SET = "v1"
_RECORD_PREFIX = "routines_"

_SCHEMA = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(%s)"
# Types come last, because routines use them.
_INSTALLED = """
    SELECT 'ROUTINE', proname, prosrc FROM pg_proc
    WHERE proname LIKE 'djbus\\_%%' AND pronamespace = %(schema)s::regnamespace
    UNION ALL SELECT 'TYPE', relname, '' FROM pg_class
    WHERE relname LIKE 'djbus\\_%%' AND relkind = 'c' AND relnamespace = %(schema)s::regnamespace
    ORDER BY 1
"""
# The comment on a set's landmark is the time of its installation.
_SETS_NEWEST_FIRST = """
    SELECT substring(proname FROM %(landmark)s) FROM pg_proc
    WHERE proname ~ %(landmark)s AND pronamespace = %(schema)s::regnamespace
    ORDER BY obj_description(oid, 'pg_proc') COLLATE "C" DESC NULLS LAST
"""
_NOW = "SELECT to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')"
_SETS_IN_USE = "SELECT routines FROM {schema}.djbus_process WHERE beat_at + lease > now()"


def record_name(digest: str) -> str:
    """The name under which Django's table of applied migrations lists a set."""
    return _RECORD_PREFIX + digest


def is_record(migration: str) -> bool:
    return migration.startswith(_RECORD_PREFIX)


def schema_of(connection: BaseDatabaseWrapper) -> str | None:
    """The schema of djbus's tables, or None where this database is not meant to run djbus."""
    if connection.vendor != "postgresql":
        return None
    if not router.allow_migrate(connection.alias, "djbus", model_name="job"):
        return None
    found = _query(connection, _SCHEMA, ["djbus_job"])
    return found[0][0] if found else None


def damaged(connection: BaseDatabaseWrapper, schema: str) -> list[str]:
    """The names in this code's set that the database lacks, or has with another body."""
    bodies = {name: body for _, name, body in _query(connection, _INSTALLED, {"schema": schema})}
    return [
        name
        for name, definition in routines.definitions(schema).items()
        if name not in bodies or bodies[name] not in definition
    ]


def install(connection: BaseDatabaseWrapper) -> None:
    """Install this code's set. Keep the one before it, and any that a live process calls."""
    if not (schema := schema_of(connection)):
        return
    with transaction.atomic(connection.alias):
        _create_missing(connection, schema)
        others = [digest for digest in _sets(connection, schema) if digest != routines.digest()]
        [(now,)] = _query(connection, _NOW)
        landmark = f"{schema}.{routines.name(routines.LANDMARK)}"
        _query(connection, f"COMMENT ON FUNCTION {landmark} IS 'Installed at {now} UTC.'")

        live = _query(connection, _SETS_IN_USE.format(schema=schema))
        in_use = {digest or _FIRST_SET for (digest,) in live}
        _drop(connection, schema, [digest for digest in others[1:] if digest not in in_use])


def repair(connection: BaseDatabaseWrapper) -> list[str]:
    """After `migrate`, put back any routine that is missing or was edited, and give their names.

    This is also what installs the set in a test database that is built without migrations.
    """
    if not (schema := schema_of(connection)):
        return []
    record = ("djbus", record_name(routines.digest()))
    has_migrations = MigrationLoader.migrations_module("djbus")[0] is not None
    if has_migrations and record not in MigrationRecorder(connection).applied_migrations():
        return []
    with transaction.atomic(connection.alias):
        return _create_missing(connection, schema)


def uninstall(connection: BaseDatabaseWrapper) -> None:
    if schema := schema_of(connection):
        _drop(connection, schema, [routines.digest()])


def uninstall_all(connection: BaseDatabaseWrapper) -> None:
    """A table cannot be dropped while a routine of any set takes one of its rows."""
    if schema := schema_of(connection):
        _drop(connection, schema, _sets(connection, schema))


def _sets(connection: BaseDatabaseWrapper, schema: str) -> list[str]:
    landmark = f"^djbus_{routines.LANDMARK}_({_FIRST_SET}|[0-9a-f]{{8}})$"
    rows = _query(connection, _SETS_NEWEST_FIRST, {"schema": schema, "landmark": landmark})
    return [digest for (digest,) in rows]


def _create_missing(connection: BaseDatabaseWrapper, schema: str) -> list[str]:
    # Several hosts may migrate at once, and would otherwise each create the same routines.
    _query(connection, "SELECT pg_advisory_xact_lock(hashtext('djbus routines'), 0)")
    definitions, names = routines.definitions(schema), damaged(connection, schema)
    # Types go first, because routines use them.
    for name in sorted(names, key=lambda name: "\nCREATE TYPE " not in definitions[name]):
        _, kind, rest = re.split(r"(?m)^CREATE (\w+) ", definitions[name], maxsplit=1)
        replace = "" if kind == "TYPE" else "OR REPLACE"
        try:
            _query(connection, f"CREATE {replace} {kind} {schema}.{rest}")
        except DatabaseError as error:
            error.add_note(f"This came from creating the routine {name}.")
            raise
    return names


def _drop(connection: BaseDatabaseWrapper, schema: str, digests: list[str]) -> None:
    for kind, name, _ in _query(connection, _INSTALLED, {"schema": schema}) if digests else ():
        if name.rpartition("_")[2] in digests:
            _query(connection, f"DROP {kind} {schema}.{name}")
    # Without its record, `migrate` under that release installs the set again.
    for digest in digests:
        MigrationRecorder(connection).record_unapplied("djbus", record_name(digest))


def _query(connection: BaseDatabaseWrapper, sql: str, arguments: Any = None) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, arguments)
        return cursor.fetchall() if cursor.description else []
