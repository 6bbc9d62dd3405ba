"""Each undocumented part of a dependency does what djbus takes it to do."""

import asyncio
import contextvars
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core.management.base import BaseCommand
from django.db import DataError, connection, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.dispatch import Signal
from django.http import HttpResponse
from django.test import SimpleTestCase
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.log import log_response

from djbus import compat, private_apis
from djbus.models import Job
from tests.project.tasks import noop
from tests.support.waiting import PATIENCE


@pytest.fixture
def own(db):
    """A connection that is outside the test's transaction."""
    with closing(connections.create_connection("default")) as own:
        connections["own"] = own
        yield own
        del connections["own"]


def test_transaction_of_a_test_case_is_told_from_others(own):
    assert private_apis.is_in_test_case(connection)
    with transaction.atomic("own"):
        assert not private_apis.is_in_test_case(own)


@pytest.mark.parametrize("autocommit", [True, False])
def test_manual_transaction_has_no_commit_hook(own, autocommit):
    own.set_autocommit(autocommit)

    assert private_apis.can_hook_commit(own) is autocommit
    with transaction.atomic("own"):
        assert private_apis.can_hook_commit(own) is autocommit


def test_atomic_blocks_are_counted(db):
    before = private_apis.atomic_depth(connection)

    with transaction.atomic():
        assert private_apis.atomic_depth(connection) == before + 1


def test_commit_hooks_are_listed(db):
    transaction.on_commit(print, robust=True)

    assert private_apis.commit_hooks(connection)[-1][1:] == (print, True)


def test_logged_and_forbidden_queries_are_noticed(db):
    class Forbidding(SimpleTestCase):
        pass

    assert not private_apis.watches_queries(connections["default"])
    with CaptureQueriesContext(connection):
        assert private_apis.watches_queries(connections["default"])
    Forbidding.setUpClass()
    try:
        assert private_apis.watches_queries(connections["default"])
    finally:
        Forbidding.doClassCleanups()
        for name in ("connect", "temporary_connection", "cursor", "chunked_cursor"):
            vars(connections["default"]).pop(name, None)


def test_connection_works_again_once_its_transaction_is_forgotten(own):
    transaction.atomic("own").__enter__()
    transaction.set_rollback(True, "own")

    private_apis.forget_transaction(own)
    own.close()

    assert own.cursor().execute("SELECT 7").fetchone() == (7,)
    assert own.get_autocommit()


def test_new_wrapper_is_announced(monkeypatch):
    monkeypatch.setattr(connections, "create_connection", connections.create_connection)
    private_apis.on_new_wrapper((seen := []).append)

    with ThreadPoolExecutor(1) as thread:
        assert [thread.submit(lambda: connections["default"]).result()] == seen


def test_session_is_configured_again(own):
    own.cursor().execute("SET TIME ZONE 'Asia/Tokyo'")

    private_apis.configure_session(own)

    own.connection.pgconn.send_query(b"SELECT 1; SHOW TIME ZONE")
    results = private_apis.await_results(own.connection)
    assert [result.get_value(0, 0) for result in results] == [b"1", b"UTC"]


def test_state_of_a_psycopg_connection_is_brought_back(own):
    own.ensure_connection()
    restore = private_apis.client_state_restorer(raw := own.connection)
    raw.execute("LISTEN here; NOTIFY here")
    raw.read_only = True
    raw.add_notice_handler((heard := []).append)
    raw.adapters.register_loader("int4", raw.adapters.get_loader(25, 0))

    restore(raw)

    raw.execute("DROP TABLE IF EXISTS missing")
    with raw.transaction():
        row = raw.execute("SELECT 7, current_setting('transaction_read_only')").fetchone()
    assert (row, heard, list(raw.notifies(timeout=0))) == ((7, "off"), [], [])


def test_pools_are_forgotten_unclosed(own):
    own.alias = "own"
    own.settings_dict = {**own.settings_dict, "CONN_MAX_AGE": 0}
    own.settings_dict["OPTIONS"] = {**own.settings_dict["OPTIONS"], "pool": {"min_size": 1}}
    with own.pool as pool:
        assert private_apis.take_pools() == [pool]
        assert private_apis.take_pools() == []
        assert not pool.closed


def test_connection_whose_setup_fails_is_closed(own, monkeypatch):
    monkeypatch.setattr(BaseDatabaseWrapper, "connect", BaseDatabaseWrapper.connect)
    monkeypatch.setattr(own, "init_connection_state", lambda: 1 / 0)

    private_apis.close_connections_whose_setup_fails()

    with pytest.raises(ZeroDivisionError):
        own.connect()
    assert own.connection is None


def test_conditions_are_spelt_in_sql(db):
    owners = {one.name: one for one in [*Job._meta.indexes, *Job._meta.constraints]}
    editor = connection.schema_editor()

    def sql(name):
        return private_apis.condition_sql(owners[f"djbus_job_{name}"], Job, editor)

    assert sql("ready") == "\"state\" = 'ready'"
    assert sql("unique") == '"unique_key" IS NOT NULL'
    assert '"position" IS NOT NULL' in sql("position_while_ready")


def test_receivers_are_found():
    def plain(**kwargs): ...
    async def awaited(**kwargs): ...

    signal = Signal()
    assert not private_apis.has_receiver_besides(signal, plain)
    signal.connect(plain)
    assert not private_apis.has_receiver_besides(signal, plain)
    assert private_apis.has_receiver_besides(signal, awaited)
    signal.connect(awaited)
    assert private_apis.has_receiver_besides(signal, plain)
    assert private_apis.receivers_of(signal, int) == ([plain], [awaited])


def test_return_value_is_set_and_is_among_what_a_refresh_copies(db):
    result = noop.enqueue()
    object.__setattr__(result, "status", compat.TaskResultStatus.SUCCESSFUL)

    private_apis.set_return_value(result, 7)

    assert result.return_value == 7
    result.refresh()
    object.__setattr__(result, "status", compat.TaskResultStatus.SUCCESSFUL)
    assert result.return_value is None


def test_response_is_kept_out_of_the_log(caplog):
    quiet = HttpResponse(status=503)
    private_apis.keep_out_of_log(quiet)

    log_response("quiet", response=quiet)
    log_response("loud", response=HttpResponse(status=503))

    assert caplog.messages == ["loud"]


def test_stream_of_a_command():
    stream = io.StringIO()

    assert private_apis.stream_of(BaseCommand(stdout=stream).stdout) is stream


def test_sync_calls_go_to_the_executor_of_their_context():
    async def thread_name():
        private_apis.enter_sync_context(context)
        assert private_apis.sync_context() is context
        return (await sync_to_async(threading.current_thread)()).name

    with ThreadPoolExecutor(1, "chosen") as pool:
        context = private_apis.new_sync_context(pool)

        assert asyncio.run(thread_name()).startswith("chosen")


def test_requests_thread_is_ended_and_another_is_made_when_needed():
    async def request():
        async with ThreadSensitiveContext():
            assert private_apis.sync_thread() is None
            first = await sync_to_async(threading.current_thread)()
            assert private_apis.sync_thread() is not None
            private_apis.end_sync_thread()
            first.join(PATIENCE)
            assert not first.is_alive()
            assert await sync_to_async(threading.current_thread)() is not first

    asyncio.run(request())


def test_another_thread_adopts_the_locals_of_a_context():
    def zone():
        private_apis.adopt_locals()
        return timezone.get_current_timezone_name()

    with timezone.override("Asia/Tokyo"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(contextvars.copy_context().run, zone).result() == "Asia/Tokyo"


def test_added_thread_runs_the_calls_behind_a_stuck_one():
    released = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        stuck = pool.submit(released.wait, PATIENCE)
        pool.submit(released.set)

        private_apis.add_thread(pool)

        assert stuck.result()


def test_a_test_runner_is_known_by_the_environment_that_it_sets_up():
    assert private_apis.is_under_test_runner()


def test_error_of_a_query_tells_its_alias(own):
    with pytest.raises(DataError) as raised, own.cursor() as cursor:
        cursor.execute("SELECT 1 / 0")

    assert private_apis.alias_that_raised(raised.value) == own.alias
    assert private_apis.alias_that_raised(DataError()) is None
