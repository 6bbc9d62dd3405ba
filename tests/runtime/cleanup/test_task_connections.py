import secrets

import pytest

from djbus.models import Process
from tests.project.misbehaving import leave_transaction_open
from tests.project.models import Note
from tests.project.tasks import mark, write_note, write_note_async, write_note_atomically
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import default_database, query, sessions, terminate
from tests.support.jobs import LEASE, ended, failures, returned
from tests.support.waiting import stays_true, wait_for

WRITERS = [write_note, write_note_atomically, write_note_async]


def notes():
    return list(Note.objects.order_by("id").values_list("text", flat=True))


def task_sessions():
    return sessions() - sessions("djbus %")


def test_thread_keeps_its_connection_from_job_to_job(runbus):
    runbus(WORKERS_ONLY, "--threads", 1, DATABASES={"default": default_database(CONN_MAX_AGE=0)})

    assert len({returned(write_note.enqueue(name)) for name in "abc"}) == 1


@pytest.mark.parametrize(
    "entry",
    [{"CONN_MAX_AGE": 0}, {"CONN_MAX_AGE": None}, {"OPTIONS": {"pool": {"min_size": 1}}}],
    ids=["CONN_MAX_AGE=0", "CONN_MAX_AGE=None", "pool"],
)
def test_terminated_idle_connection_costs_the_next_job_no_attempt(runbus, entry):
    runbus(WORKERS_ONLY, "--threads", 1, DATABASES={"default": default_database(**entry)})

    for task in WRITERS:
        returned(task.enqueue("before"))
        terminate(task_sessions())
        returned(task.using(max_attempts=1).enqueue("after"))

    assert notes() == ["before", "after"] * 3
    assert failures() == []


def test_connection_that_breaks_during_a_job_is_replaced_for_the_next(runbus, ledger):
    runbus("--threads", 1)
    broken = write_note_atomically.using(max_attempts=1).enqueue("broken", held=True)
    wait_for(lambda: ledger.entries("wrote"))

    terminate(task_sessions())
    ledger.release("broken")

    returned(broken)
    assert notes() == ["broken"]


def test_exhausted_pool_starves_neither_claims_nor_beats(runbus, ledger):
    pooled = default_database(OPTIONS={"pool": {"min_size": 1, "max_size": 2, "timeout": 600}})
    host = runbus("--threads", 8, DATABASES={"default": pooled}, DJBUS={"LEASE": LEASE})
    jobs = [write_note.enqueue("pooled", held=True) for _ in range(6)]
    wait_for(lambda: len(ledger.starts()) == 6 and len(ledger.entries("wrote")) == 2)
    [worker] = host.workers()

    assert returned(mark.using(delay=0.1).enqueue("no ORM")) == "no ORM"
    stays_true(lambda: len(ledger.entries("wrote")) == 2, 2 * LEASE)
    assert Process.objects.get(pk=worker.pk).beat_at > worker.beat_at + worker.lease
    ledger.release("pooled")

    jobs += [task.enqueue("more") for task in WRITERS * 8]
    assert all(returned(job) for job in jobs)
    assert Note.objects.count() == len(jobs)
    assert failures() == []


@pytest.fixture
def role(transactional_db):
    """A user of its own, since no limit on connections holds for a superuser."""
    name = f"few_{secrets.token_hex(6)}"
    query(f"CREATE ROLE {name} LOGIN PASSWORD '{name}' IN ROLE pg_read_all_data, pg_write_all_data")
    yield name
    query(f"DROP ROLE {name}")


def test_atomic_jobs_wait_while_connections_are_used_up(role, runbus):
    runbus("--threads", 2, DATABASES={"default": default_database(USER=role, PASSWORD=role)})
    returned(mark.using(delay=0.1).enqueue("no ORM"))
    query(f"ALTER ROLE {role} CONNECTION LIMIT 1")

    jobs = [write_note_atomically.using(max_attempts=1, delay=0.1).enqueue(name) for name in "abc"]
    wait_for(lambda: all(map(failures, jobs)))
    assert all("too many connections" in failure.message for failure in failures())
    query(f"ALTER ROLE {role} CONNECTION LIMIT -1")

    assert all(map(returned, jobs))
    assert sorted(notes()) == ["a", "b", "c"]
    assert not any(failure.spent for failure in failures())


def test_transaction_that_a_task_leaves_open_is_rolled_back(runbus):
    runbus(WORKERS_ONLY, "--threads", 1)

    ways = ["atomic", "autocommit off", "begin", "aborted"]
    for how in ways:
        ended(leave_transaction_open.using(max_attempts=1).enqueue("abandoned", how))
        assert not query(
            "SELECT FROM pg_stat_activity WHERE pid = ANY(%s) AND state <> 'idle'",
            [list(task_sessions())],
        ), how
        returned(write_note.using(max_attempts=1).enqueue(how))

    assert notes() == ways


def test_async_tasks_use_the_orm_and_know_their_job(runbus):
    runbus(WORKERS_ONLY, "--threads", 3)

    jobs = [write_note_async.enqueue(f"note-{n}") for n in range(30)]

    assert [str(returned(job)) for job in jobs] == [job.id for job in jobs]
    assert Note.objects.count() == 30
    assert len(task_sessions()) <= 3


@pytest.mark.parametrize("task", WRITERS, ids=lambda task: task.name)
def test_first_connection_that_breaks_as_it_is_set_up_is_not_kept(runbus, proxy, task):
    # Django then has to set the zone of each new session.
    database = {**proxy.database, "TIME_ZONE": "Pacific/Chatham"}
    runbus(WORKERS_ONLY, "--threads", 1, DATABASES={"default": database})
    returned(mark.enqueue("no ORM"))

    lost = proxy.lose_reply(to=b"set_config('TimeZone'", close=True)
    before = task.using(max_attempts=1).enqueue("before")
    [failure] = wait_for(lambda: failures(before))

    assert lost.is_set()
    # The job waits for a scheduler, of which there is none here.
    assert not failure.spent
    returned(task.using(max_attempts=1).enqueue("after"))
    assert notes() == ["after"]
