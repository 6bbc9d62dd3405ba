"""No job can tell what an earlier one did to a database session, a connection or a thread."""

import pytest

from tests.project import untidy_sessions as untidy
from tests.project.models import Note
from tests.project.tasks import mark
from tests.runtime.test_poolers import pooled  # noqa: F401
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import connect, default_database, query
from tests.support.jobs import returned
from tests.support.waiting import wait_for

STARTUP = """
from django.db.backends.signals import connection_created

def set_up(**kwargs):
    from tests.project import untidy_sessions
    untidy_sessions.set_up(**kwargs)

connection_created.connect(set_up, weak=False)
"""
POOL = {"pool": {"min_size": 1, "max_size": 1}}
BUSY = "SELECT FROM pg_stat_activity WHERE pid = %s AND state <> 'idle'"
LOCKS = f"""
    SELECT FROM pg_locks JOIN pg_database ON database = pg_database.oid
    WHERE datname = current_database() AND locktype = 'advisory' AND objid = {untidy.LOCK}
"""


def check_is_reset(alias):
    first = returned(untidy.look.enqueue(alias))
    assert (first["site"], first["lock_timeout"], first["wrappers"]) == ("shop", "9s", 1)
    assert first["check"] in ("1s", None)

    backend = returned(untidy.litter.enqueue(alias))

    wait_for(lambda: not query(LOCKS))
    assert returned(untidy.look.enqueue(alias)) == first, alias
    assert returned(untidy.backend.enqueue(alias)) == backend
    return first


def test_session_of_each_alias_is_reset_and_kept(runbus, tmp_path):
    special = {"assume_role": "pg_write_all_data", "isolation_level": 4}
    databases = {
        "default": default_database(),
        "special": default_database(OPTIONS=special, TIME_ZONE="Pacific/Chatham"),
        "pool": default_database(
            OPTIONS=POOL | {"isolation_level": 4}, TIME_ZONE="Pacific/Chatham"
        ),
        "prepares": default_database(OPTIONS={"server_side_binding": True, "prepare_threshold": 0}),
        "lite": {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "lite")},
    }
    runbus(WORKERS_ONLY, "--threads", 1, DATABASES=databases, startup=STARTUP)

    check_is_reset("default")
    for alias in ("special", "pool"):
        found = check_is_reset(alias)
        assert (found["role"] == "pg_write_all_data") is (alias == "special")
        assert (found["zone"], found["isolation"]) == ("Pacific/Chatham", "serializable")
    returned(untidy.litter_in_thread.enqueue("pool"))
    assert returned(untidy.look.enqueue("pool")) == found
    check_is_reset("prepares")
    assert returned(untidy.count_prepared.enqueue("prepares")) > 4
    for _ in range(2):
        returned(untidy.make_table_in_sqlite.enqueue())


@pytest.mark.parametrize("options", [{}, POOL], ids=str)
def test_coroutine_keeps_its_session_to_itself_until_it_ends(runbus, ledger, options):
    group = {"WORKERS": {"main": {"threads": 1, "coroutines": 4}}}
    databases = {"default": default_database(OPTIONS=options)}
    runbus(WORKERS_ONLY, DJBUS=group, DATABASES=databases, startup=STARTUP)
    first = returned(untidy.look_async.enqueue())

    holder = untidy.litter_and_wait.enqueue("holder")
    wait_for(lambda: ledger.starts("holder"))
    assert returned(untidy.look_async.enqueue()) | {"loop": {}} == first
    mark.enqueue("after holder")

    kept = returned(holder)
    assert (kept["locks"], kept["table"], kept["cursors"]) == (1, "scratch", ["unread"])
    assert kept["python"] == ["acme", {"user": "acme"}, {"user": "acme"}, ["acme"]]
    wait_for(lambda: not query(LOCKS))
    returned(mark.enqueue("alone"))
    assert returned(untidy.look_async.enqueue()) == first

    Note.objects.bulk_create(Note(text=text) for text in "abc")
    for job in [untidy.iterate.enqueue() for _ in range(3)]:
        assert returned(job) == ["a", "b", "c"]


def test_session_behind_a_pooler_is_reset_without_harm_to_its_other_clients(runbus, pooled):  # noqa: F811
    databases = {"default": default_database(), "shared": pooled}
    runbus(WORKERS_ONLY, "--threads", 1, DATABASES=databases, startup=STARTUP)

    check_is_reset("shared")

    with connect(pooled) as other:
        [[backend]] = other.execute("SELECT pg_backend_pid() FROM pg_advisory_lock(7001)")
        assert returned(untidy.backend.enqueue("shared")) == backend
        returned(untidy.backend.enqueue("shared"))
        wait_for(lambda: not query(BUSY, [backend]))
        [row] = other.execute("SELECT current_setting('app.site'), pg_advisory_unlock(7001)")
        assert row == ("shop", True)
