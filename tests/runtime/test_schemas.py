import pytest

from tests.support.commands import WORKERS_ONLY
from tests.support.databases import connect

MIGRATE_AND_ENQUEUE = """
from django.core.management import call_command
from tests.project.tasks import fail, write_note
from tests.project.tenants import visit, visit_atomically

call_command("migrate", run_syncdb=True)
visit.enqueue("plain")
write_note.using(max_attempts=1).enqueue("after plain")
visit_atomically.enqueue("atomic")
write_note.using(max_attempts=1).enqueue("after atomic")
fail.using(backoff=0).enqueue("retried", 1)
"""


@pytest.mark.parametrize("chosen_by", ["nothing", "OPTIONS", "ALTER DATABASE"])
def test_tables_are_found_in_any_schema_though_tasks_change_the_search_path(
    empty_database, site, ledger, chosen_by
):
    entry = empty_database()
    schema = "public" if chosen_by == "nothing" else '"Bus-Stop"'
    with connect(entry) as session:
        session.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE SCHEMA tenant")
        session.execute("CREATE TABLE tenant.visit (name text)")
        if chosen_by == "ALTER DATABASE":
            session.execute(f"ALTER DATABASE {entry['NAME']} SET search_path = {schema}")
    if chosen_by == "OPTIONS":
        entry["OPTIONS"] = {**entry["OPTIONS"], "options": f"-c search_path={schema}"}
    project = site(DATABASES={"default": entry})
    project.shell(MIGRATE_AND_ENQUEUE)

    assert project.runbus(WORKERS_ONLY, "--burst", "--threads", 1).wait() == 0

    with connect(entry) as session:

        def column(name, table):
            return [value for (value,) in session.execute(f"SELECT {name} FROM {table} ORDER BY 1")]

        assert column("message", f"{schema}.djbus_failedevent") == ["retried failed"]
        assert column("outcome", f"{schema}.djbus_finishedjob") == ["succeeded"] * 9
        assert column("name", "tenant.visit") == ["atomic", "plain"]
        assert column("text", f"{schema}.project_note") == ["after atomic", "after plain"]
