import signal

import pytest

from tests.project import untidy
from tests.project.models import Note
from tests.project.tasks import write_note_atomically
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import default_database, query
from tests.support.jobs import LEASE, failures, returned
from tests.support.waiting import wait_for


@pytest.fixture
def unique_notes(transactional_db):
    query("CREATE UNIQUE INDEX one_of_each ON project_note (text)")
    yield
    query("DROP INDEX one_of_each")


@pytest.mark.parametrize("options", [{}, {"pool": True}], ids=["plain", "pool"])
def test_next_run_is_not_held_up_by_the_locks_of_a_silent_host(
    unique_notes, runbus, ledger, options
):
    databases = {"default": default_database(OPTIONS=options)}
    silent = runbus(WORKERS_ONLY, DATABASES=databases, DJBUS={"LEASE": LEASE})
    job = write_note_atomically.enqueue("once", held=True)
    wait_for(lambda: ledger.entries("wrote"))
    runbus(DJBUS={"LEASE": LEASE})

    silent.signal(signal.SIGSTOP, group=True)
    [second] = wait_for(lambda: ledger.entries("wrote")[1:])
    silent.signal(signal.SIGCONT, group=True)
    ledger.release("once")

    assert returned(job) == second.pid
    assert Note.objects.count() == 1
    assert [failure.spent for failure in failures()] == [False]


def test_fork_that_may_outlive_its_worker_is_not_named_after_it(runbus):
    runbus(WORKERS_ONLY)

    own, forked = returned(untidy.session_names_across_a_fork.enqueue())

    assert own.startswith("djbus-task ")
    assert forked == ""
