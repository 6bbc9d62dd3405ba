import pytest

ENQUEUE = """
import djbus
from tests.project.tasks import mark

for enqueue in (lambda: mark.enqueue("one"), lambda: djbus.enqueue_many([djbus.job(mark, "many")])):
    try:
        enqueue()
    except djbus.BusError as error:
        print(str(error).replace("\\n", " "))
"""


def assert_enqueue_and_runbus_say(project, needed, *flags):
    assert [needed in line for line in project.shell(ENQUEUE).output.splitlines()] == [True, True]
    host = project.runbus(*flags)
    assert host.wait() != 0
    assert needed in host.log
    assert "Traceback" not in host.log


@pytest.fixture
def on_sqlite(site, tmp_path):
    entry = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "db.sqlite3")}
    return site(DATABASES={"default": entry})


def test_sqlite_can_be_migrated_and_checked(on_sqlite):
    on_sqlite.manage("migrate")
    assert "PostgreSQL" in on_sqlite.manage("check", "--database", "default").log
    on_sqlite.manage("migrate", "djbus", "zero")


def test_on_sqlite_enqueue_and_runbus_ask_for_postgresql(on_sqlite):
    on_sqlite.manage("migrate")

    assert_enqueue_and_runbus_say(on_sqlite, "PostgreSQL")


def test_without_tables_check_passes_and_enqueue_and_runbus_ask_for_migrate(empty_database, site):
    project = site(DATABASES={"default": empty_database()})

    project.manage("check", "--database", "default")
    assert_enqueue_and_runbus_say(project, "migrate", "--burst")
