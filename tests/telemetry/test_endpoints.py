import logging
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from djbus import conf
from djbus.conf import reading
from djbus.models import FinishedJob
from djbus.runtime.supervisor.health_server import HealthServer
from djbus.telemetry import health_port, readings, views
from tests.dashboard import rows
from tests.dashboard.visitor import Visitor, staff
from tests.project.tasks import noop
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import another_database, connect, default_database, query, sessions
from tests.support.probes import Probe
from tests.support.waiting import wait_for
from tests.telemetry.scrapes import BEARER, TOKEN, Scrape

pytestmark = pytest.mark.django_db(transaction=True)

NOTE_IMPORT = """
import atexit, sys
atexit.register(lambda: "prometheus_client" in sys.modules and print("loaded by", sys.argv[-1]))
"""


@pytest.fixture(autouse=True)
def strict_project(settings, monkeypatch):
    settings.DJBUS = {"METRICS_TOKEN": TOKEN}
    required = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, required]
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr(views, "_health", readings.Reader("verdict", views._assess))


def ask(name, visitor=None, headers=None):
    response = (visitor or Visitor()).get(f"/bus/{name}", headers=headers)
    return response.status_code, response.content.decode().strip()


def fetch(port, headers=BEARER):
    request = urllib.request.Request(f"http://127.0.0.1:{port}/metrics", headers=headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return Scrape(response.read())


def test_only_the_token_itself_opens_the_metrics(settings, caplog):
    wrong = ["", "Bearer", "Bearer None", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}"]
    wrong += [f"Bearer {TOKEN}x", f"Bearer {TOKEN.upper()}", "Bearer é\udc80"]

    def opening(*headers):
        return [one for one in headers if ask("metrics", None, {"Authorization": one})[0] != 401]

    assert opening(*wrong) == []
    response = Visitor().get("/bus/metrics", headers={"Authorization": f"bearer  {TOKEN} "})
    assert response["Content-Type"].startswith("text/plain; version=0.0.4")
    assert Scrape(response.content)("database_up") == 1
    assert Visitor().get("/bus/metrics", {"token": TOKEN})["WWW-Authenticate"].startswith("Bearer")
    assert TOKEN not in caplog.text + repr(conf.current())
    for unset in (None, "", " "):
        settings.DJBUS = {"METRICS_TOKEN": unset}
        assert opening(*wrong, BEARER["Authorization"]) == []


@pytest.mark.parametrize("token", ["hunter2", "hunter2 " * 3, b"hunter2" * 3, "hunter2é" * 3])
def test_unfit_token_is_refused_without_being_shown(token):
    [fault] = reading.read({"METRICS_TOKEN": token})[1]

    assert "16 to 512" in fault
    assert "hunter2" not in fault


def test_project_without_logins_takes_the_token(settings):
    settings.MIDDLEWARE = []

    assert (ask("metrics")[0], ask("metrics", None, BEARER)[0]) == (401, 200)


def test_health_port_needs_the_token_unless_there_is_none_and_it_is_on_loopback(settings):
    def statuses(header):
        return [health_port.export(header, on_loopback).status for on_loopback in (True, False)]

    assert (statuses(""), statuses(BEARER["Authorization"])) == ([401, 401], [200, 200])
    settings.DJBUS = {}
    assert (statuses(""), statuses(BEARER["Authorization"])) == ([200, 401], [200, 401])
    with HealthServer("127.0.0.1", 0, health_port.export) as probes:
        assert fetch(probes.server_address[1], {})("database_up") == 1


def test_probes_tell_a_stranger_only_the_verdict_and_mail_nobody(caplog):
    assert ask("readyz") == (200, "degraded")
    rows.job(queue="private\x1b")

    assert (ask("livez"), ask("readyz")) == ((200, "ok"), (503, "stalled"))
    assert ask("readyz", staff()) == (503, "stalled")
    for _, text in (ask("readyz", None, BEARER), ask("readyz", staff("view_bus"))):
        assert text.startswith("stalled\nJobs in ")
        assert "private\\x1b" in text
    assert not [one for one in caplog.records if one.levelno >= logging.ERROR]


def test_database_that_is_down_is_a_figure_and_one_line_in_the_log(caplog, settings):
    viewer = staff("view_bus")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with another_database(default_database(HOST="127.0.0.1", PORT=unused.getsockname()[1])):
            assert (ask("livez"), ask("readyz")) == ((200, "ok"), (503, "no database"))
            for _ in range(2):
                status, text = ask("metrics", None, BEARER)
                assert (status, [one.value for one in Scrape(text.encode()).samples]) == (200, [0])
            # Django 5.2's LoginRequiredMiddleware reads any session before it looks at the view.
            settings.MIDDLEWARE = settings.MIDDLEWARE[:-1]
            assert ask("metrics", viewer)[0] == 401

    assert caplog.text.count("The metrics cannot be read: connection failed") == 1
    assert Scrape()("database_up") == 1


def test_server_that_goes_silent_is_given_up_and_the_next_scrape_connects_anew(proxy, monkeypatch):
    lost = proxy.lose_reply(to=b"djbus_total", close=False)
    with another_database(proxy.database):
        with monkeypatch.context() as patch:
            patch.setattr(readings, "PATIENCE", 1.5)
            assert Scrape()("database_up") == 0

        wait_for(lambda: Scrape()("database_up") and lost.is_set())


def test_stuck_scrapes_of_runbus_share_a_session_and_hold_up_nothing(runbus):
    probe = Probe()
    host = runbus(WORKERS_ONLY, *probe.flags, DJBUS={"METRICS_TOKEN": TOKEN}, startup=NOTE_IMPORT)
    wait_for(probe.is_ready)
    assert probe("/metrics")[0] == 401

    with ThreadPoolExecutor(4) as pool:
        with connect(autocommit=False) as locker:
            locker.execute("LOCK djbus_total")
            scrapes = [pool.submit(fetch, probe.port) for _ in range(4)]
            waiting = (
                "SELECT 1 FROM pg_stat_activity WHERE pid = ANY (%s) AND wait_event = 'relation'"
            )
            wait_for(lambda: query(waiting, [list(sessions("djbus metrics"))]))
            noop.enqueue()
            wait_for(FinishedJob.objects.exists)
            assert (probe.is_live(), probe.is_ready()) == (True, True)
            assert len(sessions("djbus metrics")) == 1
            assert not any(one.done() for one in scrapes)
        assert {one.result()("threads") for one in scrapes} == {4}

    assert fetch(probe.port)("outcomes_total", outcome="succeeded") == 1
    wait_for(lambda: not sessions("djbus metrics"))
    assert host.stop() == 0
    assert (host.output + host.log).count("loaded by") == 1
    assert TOKEN not in host.output + host.log
