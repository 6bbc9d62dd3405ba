import gc
from contextlib import ExitStack

import pytest

from scripts.devdb import PrivateServer, django_database
from tests.project.ledger import Ledger
from tests.support import flushing
from tests.support.databases import (
    another_database,
    default_database,
    migrate,
    new_database_name,
    temporary_database,
)
from tests.support.proxy import Proxy
from tests.support.sites import Site
from tests.support.template_database import migrated_database

pytest_plugins = ["tests.support.tiers"]


def pytest_collection_finish():
    """Each full collection of garbage would walk all of the tests and of what they import."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which pytest-xdist cannot send between its processes."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    """Replaces pytest-django's, which migrates a new database in each process of each run."""
    with ExitStack() as stack:
        with django_db_blocker.unblock():
            entry = stack.enter_context(migrated_database(new_database_name()))
            stack.enter_context(another_database(entry))
            flushing.speed_up(stack.enter_context(pytest.MonkeyPatch.context()))
        yield


@pytest.fixture
def ledger(settings, tmp_path):
    """What the jobs of `tests.project` have recorded, in whichever process they ran."""
    settings.LEDGER = str(tmp_path / "ledger")
    return Ledger.create(settings.LEDGER)


@pytest.fixture
def site(transactional_db, ledger, tmp_path):
    """Makes a `Site` on the test database; keywords are Django settings."""
    sites = []

    def make(**options):
        sites.append(Site(tmp_path / f"site-{len(sites)}", **options))
        return sites[-1]

    yield make
    for each in sites:
        each.close()


@pytest.fixture
def runbus(site):
    """Starts `manage.py runbus`: `runbus("--threads", "2", DJBUS={"DRAIN": 1})`."""
    return lambda *flags, **options: site(**options).runbus(*flags)


@pytest.fixture
def proxy(transactional_db):
    """Stands before the test database: `runbus(DATABASES={"default": proxy.database})`."""
    with Proxy(default_database()) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def migrated_server(django_db_setup, django_db_blocker):
    """A stopped server, whose data each `private_server` starts from."""
    with PrivateServer() as server:
        with django_db_blocker.unblock(), another_database(django_database(server.url)):
            migrate()
        server.stop()
        yield server


@pytest.fixture
def private_server(transactional_db, migrated_server):
    """A migrated server that the test may break. It is the default database meanwhile."""
    with (
        PrivateServer(copy_of=migrated_server) as server,
        another_database(django_database(server.url)),
    ):
        yield server


@pytest.fixture
def empty_database(transactional_db):
    """Makes a database without tables and returns its `DATABASES` entry."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(temporary_database())
