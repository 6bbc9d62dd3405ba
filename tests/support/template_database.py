"""Making the test database as a copy of one that an earlier run has migrated."""

import hashlib
import time
from contextlib import contextmanager

import django
from django.conf import settings
from django.db import connection

from djbus.db import routines
from scripts.devdb.folders import CLONE
from tests.support.databases import another_database, connect, default_database, migrate

PREFIX = "test_djbus_template_"
# A template is deleted once no run has copied it for this long.
KEPT_SECONDS = 3600

# With the routines and Django's own apps, these decide what `migrate` makes.
SCHEMA_SOURCES = (
    "djbus/migrations/*.py",
    "djbus/models/**/*.py",
    "djbus/store/schema/*.py",
    "tests/project/models.py",
)

# The comment on a template is the time at which it was last copied.
TEMPLATES = """
    SELECT datname, shobj_description(oid, 'pg_database')::float FROM pg_database
    WHERE starts_with(datname, %s) AND pg_get_userbyid(datdba) = current_user
"""


def template_name():
    """Clones whose code differs may share one server, so each schema has a template of its own."""
    inputs = [django.__version__, routines.digest(), connection.settings_dict["USER"]]
    inputs += settings.INSTALLED_APPS
    for pattern in SCHEMA_SOURCES:
        inputs += [file.read_text("utf-8") for file in sorted(CLONE.glob(pattern))]
    return PREFIX + hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


@contextmanager
def migrated_database(name):
    """Makes a migrated database with this name, and gives its `DATABASES` entry."""
    home = default_database(NAME="postgres")
    entry = {**home, "NAME": name}
    try:
        with connect(home) as session:
            _create(session, entry, template_name())
        yield entry
    finally:
        with connect(home) as session:
            session.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def _create(session, entry, template):
    # The lock keeps another run from making the same template, or deleting this one.
    session.execute("SELECT pg_advisory_lock(hashtext(%s))", [PREFIX])
    last_copied = dict(session.execute(TEMPLATES, [PREFIX]).fetchall())
    if template in last_copied:
        session.execute(f"CREATE DATABASE {entry['NAME']} TEMPLATE {template}")
    else:
        # The template is copied from a finished database, so an interrupted run leaves none.
        session.execute(f"CREATE DATABASE {entry['NAME']}")
        with another_database(entry):
            migrate()
        session.execute(
            f"CREATE DATABASE {template} TEMPLATE {entry['NAME']} ALLOW_CONNECTIONS false"
        )
    session.execute(f"COMMENT ON DATABASE {template} IS '{time.time()}'")
    for other, moment in last_copied.items():
        if other != template and (moment or 0) < time.time() - KEPT_SECONDS:
            session.execute(f"DROP DATABASE {other}")
