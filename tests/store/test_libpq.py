"""Replies are read alike through the C library and through psycopg's own methods."""

import sys

import pytest
from django.db import connection

from djbus.db import libpq
from djbus.runtime.cleanup import messages

pytestmark = pytest.mark.django_db


@pytest.fixture(params=["library", "psycopg"])
def raw(request, monkeypatch):
    if request.param == "psycopg":
        monkeypatch.setattr(libpq, "_library", None)
    with connection.get_new_connection(connection.get_connection_params()) as opened:
        opened.autocommit = True
        yield opened


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the slower way may serve.")
def test_library_is_found():
    assert libpq._library is not None


def test_reply_that_comes_in_pieces_is_read_whole(raw):
    # The large row and the notice each make the server send what it has so far.
    early = b"SELECT repeat('x', 99999); DO $$BEGIN RAISE WARNING 'early'; END$$;"
    messages.send(raw, early + b"SELECT pg_sleep(0.15); SELECT 7")

    assert messages.receive_between_jobs(raw) == [["7"]]
    assert raw.execute("SELECT 8").fetchall() == [(8,)]


def test_last_jobs_notifications_are_dropped(raw):
    messages.send(raw, b"LISTEN here; NOTIFY here, 'one'; NOTIFY here, 'two'")

    messages.receive_between_jobs(raw)

    raw.execute("NOTIFY here, 'three'")
    assert [one.payload for one in raw.notifies(timeout=0)] == ["three"]


def test_error_is_raised(raw):
    messages.send(raw, b"SELECT 1; SELECT 1 / 0; SELECT 2")

    with pytest.raises(connection.Database.DataError):
        messages.receive_between_jobs(raw)
