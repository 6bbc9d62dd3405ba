"""The test database as a `DATABASES` entry, and other databases beside it."""

import copy
import secrets
from contextlib import contextmanager

import psycopg
from django.core.management import call_command
from django.db import connection

from djbus.db import routines

ADDRESS = ("ENGINE", "NAME", "USER", "PASSWORD", "HOST", "PORT", "OPTIONS")


def default_database(**changes):
    entry = {key: copy.deepcopy(connection.settings_dict[key]) for key in ADDRESS}
    options = {**entry["OPTIONS"], **changes.pop("OPTIONS", {})}
    return {**entry, **changes, "OPTIONS": options}


def filled_in(entry):
    """A line of settings that puts this address in the README's `DATABASES`."""
    address = {key: value for key, value in entry.items() if key != "ENGINE"}
    return f"DATABASES['default'].update({address!r})\n"


def connect(entry=None, *, autocommit=True):
    """A session of its own, outside Django."""
    entry = entry or default_database()
    return psycopg.connect(
        dbname=entry["NAME"],
        user=entry["USER"] or None,
        password=entry["PASSWORD"] or None,
        host=entry["HOST"] or None,
        port=entry["PORT"] or None,
        autocommit=autocommit,
        **entry["OPTIONS"],
    )


def query(sql, params=None):
    with connection.cursor() as cursor:
        cursor.execute(routines.bind(sql), params)
        return cursor.fetchall() if cursor.description is not None else None


def sessions(application="%"):
    """The server's pids for the other sessions of this database, by a LIKE pattern."""
    rows = query(
        """
        SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend'
          AND pid <> pg_backend_pid() AND application_name LIKE %s
        """,
        [application],
    )
    return {pid for (pid,) in rows}


def terminate(pids):
    assert pids
    query("SELECT pg_terminate_backend(pid, 10000) FROM unnest(%s::int[]) pid", [list(pids)])


def migrate():
    call_command("migrate", run_syncdb=True, verbosity=0)


@contextmanager
def another_database(entry):
    """Points the test process's default alias at `entry`."""
    original = default_database()
    connection.close()
    connection.settings_dict.update({key: entry[key] for key in ADDRESS if key in entry})
    try:
        yield
    finally:
        connection.close()
        connection.settings_dict.update(original)


def new_database_name():
    """Several runs may use one server at once."""
    return f"test_djbus_{secrets.token_hex(6)}"


@contextmanager
def temporary_database():
    home = default_database()
    name = new_database_name()
    with connect(home) as session:
        session.execute(f"CREATE DATABASE {name}")
    try:
        yield {**home, "NAME": name}
    finally:
        with connect(home) as session:
            session.execute(f"DROP DATABASE {name} WITH (FORCE)")
