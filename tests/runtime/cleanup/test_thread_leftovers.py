"""What a thread keeps and forgets between two jobs."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from asgiref.local import Local
from celery import Celery, current_app
from django.db import connections
from django.db.backends.postgresql.base import DatabaseWrapper
from django.db.utils import ConnectionHandler

from djbus.runtime.cleanup import thread_locals, thread_state
from djbus.runtime.cleanup.kept_connection import KeptConnection
from tests.runtime.test_poolers import pooled  # noqa: F401
from tests.support.databases import connect
from tests.support.waiting import wait_for


class Basket(threading.local):
    def __init__(self, *items):
        self.items = list(items)


def test_tenant_is_forgotten_wherever_the_thread_kept_it_but_libraries_keep_theirs():
    basket = Basket("bag")

    def two_jobs():
        thread_locals.clear()
        places = [threading.local(), Local(thread_critical=True), basket]
        places.append(threading.current_thread())
        wrapper, app = connections["default"], Celery("shop")
        handler = ConnectionHandler({"default": wrapper.settings_dict})
        other, backend, _ = handler["default"], app.backend, app.thread_oid
        for _ in range(2):
            for place in places:
                place.tenant = "acme"
            basket.items.append("apple")

            taken = thread_locals.clear()

            assert [getattr(place, "tenant", None) for place in places] == [None] * 4
            assert basket.items == ["bag"]
        assert (connections["default"], handler["default"]) == (wrapper, other)
        assert (current_app.main, app.backend) == (app.main, backend)
        thread_locals.put_back(taken)
        assert [place.tenant for place in places] == ["acme"] * 4
        assert basket.items == ["bag", "apple"]

    basket.tenant = "main"
    with ThreadPoolExecutor(1) as thread:
        thread.submit(two_jobs).result()
    assert basket.tenant == "main"


def test_a_new_local_is_forgotten_although_another_has_gone_meanwhile():
    def jobs():
        handler = ConnectionHandler({"default": connections["default"].settings_dict})
        assert handler["default"]
        thread_locals.clear()
        assert thread_locals.clear() == []
        del handler
        gc.collect()
        local = threading.local()
        local.tenant = "acme"

        thread_locals.clear()

        assert vars(local) == {}

    with ThreadPoolExecutor(1) as thread:
        thread.submit(jobs).result()


def test_python_with_another_layout_of_locals_runs_and_still_forgets_a_tenant(monkeypatch, request):
    local = threading.local()
    monkeypatch.setattr(thread_state._OneMarker, "used", lambda self: [])
    monkeypatch.setattr(thread_state._MarkerForEach, "used", lambda self: 1 / 0)
    thread_state._all_locals.cache_clear()
    request.addfinalizer(gc.freeze if gc.get_freeze_count() else gc.unfreeze)
    gc.freeze()

    def two_jobs():
        wrapper = connections["default"]
        for _ in range(2):
            local.tenant = "acme"
            taken = thread_locals.clear()
            assert (vars(local), connections["default"]) == ({}, wrapper)
        thread_locals.put_back(taken)
        assert local.tenant == "acme"

    with ThreadPoolExecutor(1) as thread:
        thread.submit(two_jobs).result()


def test_values_still_end_with_their_thread():
    local, freed = threading.local(), threading.Event()

    def job():
        thread_locals.clear()
        local.value = Basket()
        weakref.finalize(local.value, freed.set)

    threading.Thread(target=job).start()
    wait_for(freed.is_set)


@pytest.mark.django_db
@pytest.mark.parametrize("calls_super", [True, False])
def test_every_job_has_what_the_engine_set_as_it_connected(calls_super):
    class Engine(DatabaseWrapper):
        def get_new_connection(self, parameters):
            if calls_super:
                raw = super().get_new_connection(parameters)
            else:
                raw = psycopg.connect(**parameters)
            raw.execute("SET app.site = 'shop'; SET SESSION AUTHORIZATION pg_monitor")
            raw.commit()
            return raw

    wrapper = Engine(connections["default"].settings_dict.copy(), "default")
    kept, seen = KeptConnection(wrapper), []
    for job in range(3):
        with wrapper.cursor() as cursor:
            cursor.execute("SELECT current_setting('app.site'), session_user, pg_backend_pid()")
            seen.append(cursor.fetchone())
            cursor.execute("SET app.site = 'acme'")
        kept.release(job)
    wrapper.close()

    assert [row[:2] for row in seen] == [("shop", "pg_monitor")] * 3
    assert len({row[2] for row in seen}) == (1 if calls_super else 3)


def test_poolers_other_clients_keep_what_the_engine_set(pooled):  # noqa: F811
    class Engine(DatabaseWrapper):
        def get_new_connection(self, parameters):
            raw = super().get_new_connection(parameters)
            raw.execute("SET app.site = 'shop'")
            raw.commit()
            return raw

    wrapper = Engine(connections["default"].settings_dict | pooled, "default")
    kept = KeptConnection(wrapper)
    wrapper.cursor().execute("SET app.site = 'acme'")
    raw = wrapper.connection
    kept.release(1)
    raw.djbus_session.reset.finish(raw)

    with connect(pooled) as other:
        assert other.execute("SHOW app.site").fetchone() == ("shop",)
    wrapper.close()


def test_job_does_not_find_settings_in_a_session_that_the_last_reset_missed(pooled):  # noqa: F811
    wrapper = DatabaseWrapper(connections["default"].settings_dict | pooled, "default")
    kept = KeptConnection(wrapper)
    look = "SELECT current_user, current_setting('work_mem'), pg_backend_pid()"
    first = wrapper.cursor().execute(look).fetchone()
    wrapper.cursor().execute("SET work_mem = '7MB'; SET ROLE pg_monitor")
    raw = wrapper.connection

    with connect(pooled) as other, other.transaction():
        assert other.execute(look).fetchone() == ("pg_monitor", "7MB", first[2])
        kept.release(1)
        raw.djbus_session.reset.finish(raw)

    assert wrapper.cursor().execute(look).fetchone() == first
    wrapper.close()
