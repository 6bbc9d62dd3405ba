from contextlib import ExitStack

import pytest
from django.db import connection

from djbus.insight.database import vacuum
from scripts.devdb import PrivateServer, django_database
from tests.support.databases import another_database, connect, migrate, query

SETTINGS = {
    "fsync": "off",
    "max_prepared_transactions": "2",
    "max_connections": "40",
    # So that only a test vacuums.
    "autovacuum_naptime": "1h",
}


@pytest.fixture(scope="package")
def cluster(django_db_setup, django_db_blocker):
    """One private server, with a migrated database to copy and the ordinary role `clerk`."""
    with PrivateServer(SETTINGS) as server:
        home = django_database(server.url)
        with connect(home) as session:
            session.execute("CREATE DATABASE migrated")
            session.execute("CREATE ROLE clerk LOGIN PASSWORD 'clerk'")
        with django_db_blocker.unblock(), another_database({**home, "NAME": "migrated"}):
            migrate()
            query("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk")
            query("GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO clerk")
        yield home


@pytest.fixture
def fresh(cluster, django_db_blocker):
    """A new install that the test may break. It is the default database meanwhile."""
    entry = {**cluster, "NAME": "patient"}
    with connect(cluster) as session:
        session.execute("CREATE DATABASE patient TEMPLATE migrated")
        try:
            with django_db_blocker.unblock(), another_database(entry):
                yield entry
        finally:
            session.execute("DROP DATABASE patient WITH (FORCE)")


@pytest.fixture
def admin(fresh):
    """Opens a session of the superuser's."""
    with ExitStack() as stack:

        def session():
            opened = connect(fresh)
            stack.callback(opened.close)
            return opened

        yield session


@pytest.fixture
def clerk(fresh):
    with another_database({**fresh, "USER": "clerk", "PASSWORD": "clerk"}):
        yield


@pytest.fixture(params=["superuser", "clerk"])
def either_role(request, fresh):
    if request.param == "clerk":
        request.getfixturevalue("clerk")
    return connection.settings_dict["USER"]


@pytest.fixture
def impatient(monkeypatch):
    """Any snapshot that is held is a problem."""
    monkeypatch.setattr(vacuum, "HELD_SECONDS", vacuum.Thresholds(0, 0))
