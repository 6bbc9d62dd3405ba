from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db.models import F
from django.http import HttpResponse
from django.test import AsyncClient, Client
from django.urls import path

import djbus
from djbus.deploy import web
from djbus.models import Process
from tests.deploy.fleet import Host, fired_keys, mark
from tests.support.databases import query

urlpatterns = [path("", lambda request: HttpResponse("hello"))]


@pytest.fixture(params=["sync", "async"])
def visit(request, settings):
    """Makes a request to one web process on the revision "old"."""
    settings.ROOT_URLCONF, settings.MIDDLEWARE = __name__, ["djbus.RevisionMiddleware"]
    settings.DJBUS = {"REVISION": "old", "LEASE": 600}
    get = Client().get if request.param == "sync" else async_to_sync(AsyncClient().get)

    def visit():
        assert get("/").content == b"hello"

    return visit


def fall_silent():
    Process.objects.filter(role="web").update(beat_at=F("beat_at") - timedelta(seconds=601))


def test_one_request_in_a_quarter_of_a_lease_reports_and_the_others_make_no_query(
    db, visit, django_assert_num_queries, monkeypatch
):
    visit()
    first = Process.objects.get()
    assert (first.role, first.revision) == ("web", "old")

    with django_assert_num_queries(0):
        for _ in range(20):
            visit()

    later = web.monotonic() + 150
    monkeypatch.setattr(web, "monotonic", lambda: later)
    visit()
    assert Process.objects.get(pk=first.pk).beat_at > first.beat_at


def test_old_web_process_holds_the_gate_while_it_gets_requests(db, visit):
    visit()
    host = Host("new", {"a": mark("a")}).hold(5)
    assert fired_keys() == []

    fall_silent()
    assert "silent_processes" not in [reason.code for reason in djbus.health().reasons]
    host.hold()
    assert fired_keys() == ["a"]


def test_failed_report_spoils_neither_the_request_nor_its_transaction(db, visit, caplog):
    query("ALTER TABLE djbus_process ADD CONSTRAINT refuses CHECK (false)")
    visit()

    assert not Process.objects.exists()
    assert "could not report its revision" in caplog.text


def test_request_succeeds_in_a_test_that_forbids_queries(visit):
    visit()
