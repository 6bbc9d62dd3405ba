import signal
import socket

import psutil
from django.core.management import call_command
from django.db import connection

from tests.project.tasks import hold
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import default_database
from tests.support.jobs import LEASE, returned
from tests.support.probes import Probe
from tests.support.waiting import stays_true, wait_for


def test_probes_follow_a_host_through_its_wait_an_outage_and_a_drain(private_server, site, ledger):
    probe = Probe()
    call_command("migrate", "djbus", "zero", verbosity=0)
    project = site(DJBUS={"LEASE": LEASE})
    private_server.stop()
    connection.close()

    host = project.runbus(*probe.flags)

    wait_for(lambda: "cannot be reached" in host.log)
    assert (probe.is_live(), probe("/readyz")) == (True, (503, "starting"))
    assert probe("/") == (404, "not found")
    sockets = psutil.Process(host.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]
    private_server.start()
    wait_for(lambda: "manage.py migrate" in host.log)
    call_command("migrate", "djbus", verbosity=0)
    wait_for(probe.is_ready)
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)

    private_server.stop()
    connection.close()
    wait_for(lambda: probe("/readyz") == (503, "no database"))
    stays_true(lambda: probe.is_live() and not probe.is_ready(), 3 * LEASE)
    assert "stalled" not in host.log
    private_server.start()
    wait_for(probe.is_ready)

    host.signal(signal.SIGTERM)
    wait_for(lambda: probe("/readyz") == (503, "draining"))
    assert probe.is_live()
    ledger.release("long")
    assert (host.wait(), returned(job)) == (0, start.pid)
    assert "Traceback" not in host.log


def test_wait_for_a_silent_server_is_reported_and_can_be_stopped(runbus):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        entry = default_database(HOST="127.0.0.1", PORT=silent.getsockname()[1])
        host = runbus(WORKERS_ONLY, DATABASES={"default": entry}, DJBUS={"LEASE": LEASE})

        wait_for(lambda: "Waiting for the database" in host.log)
        assert host.stop() == 0


def test_port_that_is_taken_is_refused_by_name(runbus):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        host = runbus("--health-port", port)

        assert host.wait() != 0
    assert f"cannot listen on 127.0.0.1, port {port}" in host.log
    assert "Traceback" not in host.log
