import pytest

from tests.support.databases import connect

ROUTERS = """
class ReadsGoToTheReplica:
    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "default"

class BusHasItsOwnDatabase:
    def allow_migrate(self, db, app_label, **hints):
        return (app_label == "djbus") == (db == "jobs")
"""

MIGRATE = """
from django.core.management import call_command
for alias in {aliases}:
    call_command("migrate", *{target}, database=alias, verbosity=0)
"""

USE_EVERYTHING = """
import djbus
from djbus.models import DeadJob, FailedEvent, FinishedJob, Job, Process
from tests.project.tasks import fail, mark

assert djbus.wait(mark.using(delay=0.1).enqueue("one")).return_value == "one"
[many] = djbus.enqueue_many([djbus.job(mark, "many")])
djbus.wait(many)
assert mark.get_result(many).return_value == "many"

once = fail.using(max_attempts=1)
redriven, discarded = once.enqueue("redriven", 1), once.enqueue("discarded")
assert djbus.wait(redriven).errors and djbus.wait(discarded).errors
djbus.redrive(redriven)
djbus.discard(discarded)
assert djbus.wait(redriven).return_value == "redriven"

counts = [model.objects.count() for model in (Job, DeadJob, FinishedJob, FailedEvent, Process)]
assert counts == [0, 0, 4, 2, 3], counts
"""


def bus_objects(entry):
    with connect(entry) as session:
        return session.execute(
            """
            SELECT relname FROM pg_class WHERE relname LIKE 'djbus%'
            UNION ALL SELECT proname FROM pg_proc WHERE proname LIKE 'djbus%'
            UNION ALL SELECT typname FROM pg_type WHERE typname LIKE 'djbus%'
            """
        ).fetchall()


def migrate(project, aliases, *target):
    project.shell(MIGRATE.format(aliases=list(aliases), target=target))


@pytest.fixture
def databases(empty_database):
    return {alias: empty_database() for alias in ("default", "replica", "jobs")}


@pytest.mark.parametrize("alias", ["default", "jobs"])
def test_every_query_uses_the_one_alias_whatever_the_routers_say(site, databases, alias):
    project = site(
        code={"routers.py": ROUTERS},
        DATABASES=databases,
        DATABASE_ROUTERS=["routers.ReadsGoToTheReplica"],
        DJBUS={"DATABASE": alias},
    )
    # A query that strays to another database finds no table.
    migrate(project, [alias])

    host = project.runbus()
    project.shell(USE_EVERYTHING)

    assert host.stop() == 0
    assert "does not exist" not in host.log


def test_migrations_reach_and_leave_any_alias_that_no_router_forbids(site, databases):
    project = site(
        code={"routers.py": ROUTERS},
        DATABASES=databases,
        DATABASE_ROUTERS=["routers.ReadsGoToTheReplica"],
        DJBUS={"DATABASE": "jobs"},
    )

    migrate(project, databases)
    assert all(bus_objects(entry) for entry in databases.values())

    migrate(project, databases, "djbus", "zero")
    assert not any(bus_objects(entry) for entry in databases.values())


def test_migrations_obey_a_router_that_confines_them(site, databases):
    project = site(
        code={"routers.py": ROUTERS},
        DATABASES=databases,
        DATABASE_ROUTERS=["routers.BusHasItsOwnDatabase"],
        DJBUS={"DATABASE": "jobs"},
    )

    migrate(project, databases)
    assert [alias for alias, entry in databases.items() if bus_objects(entry)] == ["jobs"]

    migrate(project, databases, "djbus", "zero")
    assert not any(bus_objects(entry) for entry in databases.values())
