"""Tasks that change their database session and their thread, and tasks that look for that."""

import asyncio
import contextlib
import copy
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
from asgiref.sync import sync_to_async
from django.db import connection, connections, transaction
from psycopg.rows import dict_row, tuple_row

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note

LOCK = 7_001
LITTER = f"""
    DO $$ BEGIN PERFORM set_config('work_mem', '7MB', false); END $$;
    SET app.tenant = 'acme'; SET app.site = 'other'; SET TIME ZONE 'Asia/Tokyo';
    SET lock_timeout = 0; SET search_path = pg_catalog, public;
    CREATE TEMP TABLE scratch (n int); LISTEN gossip; PREPARE "left over" AS SELECT 1;
    DECLARE unread CURSOR WITH HOLD FOR SELECT 1;
    SELECT pg_advisory_lock({LOCK}), nextval('project_note_id_seq');
    SET ROLE pg_monitor
"""
LOOK = """
    SELECT json_build_object(
        'work_mem', current_setting('work_mem'), 'zone', current_setting('TimeZone'),
        'lock_timeout', current_setting('lock_timeout'), 'path', current_setting('search_path'),
        'tenant', nullif(current_setting('app.tenant', true), ''),
        'site', current_setting('app.site', true), 'role', current_user,
        'check', current_setting('client_connection_check_interval', true),
        'isolation', current_setting('transaction_isolation'),
        'table', to_regclass('scratch'), 'channels', ARRAY(SELECT pg_listening_channels()),
        'cursors', ARRAY(SELECT name FROM pg_cursors WHERE is_holdable),
        'prepared', ARRAY(SELECT name FROM pg_prepared_statements WHERE from_sql),
        'locks', (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7001
            AND pid = pg_backend_pid())
    )::text
"""


class Stack(threading.local):
    def __init__(self):
        self.items = []


class Holder:
    local = threading.local()


local, stack = threading.local(), Stack()


def passing(execute, *arguments):
    return execute(*arguments)


def set_up(connection, **kwargs):
    """Receives `connection_created`."""
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET app.site = 'shop'")
        connection.cursor().execute("SET lock_timeout = '9s'")
    if passing not in connection.execute_wrappers:
        connection.execute_wrappers.append(passing)


def one(sql, alias="default"):
    with connections[alias].cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


def _litter(alias="default"):
    wrapper = connections[alias]
    wrapper.tenant = local.user = Holder.local.user = "acme"
    stack.items.append("acme")
    wrapper.force_debug_cursor = True
    backend = one("SELECT pg_backend_pid()", alias)
    wrapper.execute_wrappers.append(passing)
    wrapper.connection.cursor().execute(LITTER, prepare=False)
    wrapper.connection.row_factory = dict_row
    return backend


def _look(alias="default"):
    wrapper = connections[alias]
    found = {
        "python": [getattr(wrapper, "tenant", None), vars(local), vars(Holder.local), stack.items],
        "log": [wrapper.force_debug_cursor, len(wrapper.queries_log)],
    }
    with transaction.atomic(alias):
        found |= json.loads(one(LOOK, alias))
    with contextlib.suppress(psycopg.errors.ObjectNotInPrerequisiteState):
        found["lastval"] = wrapper.connection.execute("SELECT lastval()").fetchone()
    return copy.deepcopy(found | {"wrappers": len(wrapper.execute_wrappers)})


@djbus.task(max_attempts=1)
def litter(alias="default"):
    return _litter(alias)


@djbus.task(max_attempts=1)
def litter_in_thread(alias):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_litter, alias).result()
        thread.submit(connections.close_all).result()


@djbus.task(max_attempts=1)
def look(alias="default"):
    return _look(alias)


@djbus.task(max_attempts=1)
def backend(alias="default"):
    return one("SELECT pg_backend_pid()", alias)


@djbus.task(max_attempts=1)
def count_prepared(alias):
    return one("SELECT count(*) FROM pg_prepared_statements WHERE NOT from_sql", alias)


@djbus.task(max_attempts=1)
def make_table_in_sqlite():
    connections["lite"].cursor().execute("CREATE TEMP TABLE scratch (n int)")


@djbus.task(max_attempts=1)
async def look_async():
    found = await sync_to_async(_look)()
    return found | {"loop": vars(local).copy()}


@djbus.task(max_attempts=1)
async def litter_and_wait(name):
    """Gives what it still has once other jobs have used its thread."""

    def litter_but_keep_rows():
        _litter()
        connection.connection.row_factory = tuple_row
        connection.cursor().execute("RESET ROLE")

    local.user = "acme"
    await sync_to_async(litter_but_keep_rows)()
    Ledger().record("start", name)
    while not Ledger().starts(f"after {name}"):
        await asyncio.sleep(0.02)
    return await sync_to_async(_look)()


@djbus.task(max_attempts=1)
async def iterate():
    return [note.text async for note in Note.objects.order_by("id").aiterator(chunk_size=1)]
