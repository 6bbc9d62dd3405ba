"""djbus's own connections, on other engines and platforms."""

import select
from contextlib import closing

import pytest
from django.db import connections

from djbus.db import session
from djbus.db.session import Session

pytestmark = pytest.mark.django_db


def test_session_connects_through_the_engine_and_outside_its_pool(monkeypatch):
    real = connections["default"]

    class Engine(type(real)):
        def get_new_connection(self, parameters):
            assert not self.pool
            connection = super().get_new_connection({**parameters, "user": user})
            connection.execute("SET work_mem = '7MB'")
            return connection

    user = real.get_connection_params().get("user")
    entry = {**real.settings_dict, "USER": "needs_a_token", "OPTIONS": {"pool": True}}
    entry["OPTIONS"].update(real.settings_dict["OPTIONS"])
    monkeypatch.setattr(session, "connections", {"default": Engine(entry, "default")})

    with closing(Session("worker", "")) as own:
        found = own.execute("SHOW work_mem; SHOW application_name; SELECT '[1]'::jsonb")

    assert found == [[("7MB",)], [("djbus worker",)], [([1],)]]


def test_session_needs_no_poll(monkeypatch):
    monkeypatch.delattr(select, "poll")

    with closing(Session("listener", "")) as own:
        own.execute("LISTEN here; NOTIFY here, 'hello'")

        assert (own.notifications(5), own.notifications(0)) == (["hello"], [])
