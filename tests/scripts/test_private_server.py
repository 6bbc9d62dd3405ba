import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest

from scripts.devdb import PrivateServer, private
from scripts.devdb.errors import ServerError
from scripts.devdb.folders import CLONE
from scripts.devdb.ports import free_port
from tests.scripts.processes import alive
from tests.support.waiting import wait_for

OWNER = """
import os, sys
from scripts.devdb import PrivateServer

server = PrivateServer()
server.start()
forked = os.fork()
if forked:
    print(server.url, forked, flush=True)
sys.stdin.read()
os._exit(0)
"""


def show(url, setting):
    with psycopg.connect(url) as connection:
        return connection.execute(f"SHOW {setting}").fetchone()[0]


def test_server_is_durable_private_and_takes_settings(monkeypatch):
    monkeypatch.setenv("PGDATA", "/some/other/server")
    with PrivateServer({"max_connections": "17", "listen_addresses": "localhost"}) as server:
        assert show(server.url, "max_connections") == "17"
        assert show(server.url, "fsync") == "on"
        assert show(server.url, "server_encoding") == "UTF8"
        assert show(server.url, "listen_addresses") == "127.0.0.1"
        assert show(server.url, "unix_socket_directories") == ""
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(server.url, password="wrong")
        data = Path(show(server.url, "data_directory"))
    assert not data.parent.exists()


def test_restart_keeps_data_and_address():
    with PrivateServer() as server:
        url = server.url
        log = Path(show(url, "data_directory")).with_name("postgres.log")
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7 AS number")
        for mode, recovers in [("fast", False), ("immediate", True)]:
            server.stop(mode)
            with pytest.raises(psycopg.OperationalError, match="refused"):
                psycopg.connect(url)
            server.start()
            with psycopg.connect(url) as connection:
                assert connection.execute("TABLE kept").fetchall() == [(7,)]
            assert ("automatic recovery" in log.read_text()) is recovers


def test_copy_starts_with_the_data_of_a_stopped_server():
    with PrivateServer() as original:
        with psycopg.connect(original.url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7 AS number")
        with pytest.raises(ServerError, match="stop the server that is to be copied"):
            PrivateServer(copy_of=original).start()
        original.stop()

        with PrivateServer(copy_of=original) as copy, psycopg.connect(copy.url) as connection:
            assert connection.execute("TABLE kept").fetchall() == [(7,)]


def test_new_server_moves_on_when_its_port_was_taken_meanwhile():
    server = PrivateServer()
    taken = server.port
    with socket.create_server(("127.0.0.1", taken)), server:
        assert show(server.url, "port") == str(server.port) != str(taken)


def test_failed_start_says_why_and_leaves_nothing(monkeypatch):
    folder = private.folders.temporary_folder("djbus-postgres-")
    monkeypatch.setattr(private.folders, "temporary_folder", lambda prefix: folder)
    with pytest.raises(ServerError, match='unrecognized configuration parameter "colour"'):
        PrivateServer({"colour": "blue"}).start()
    assert not folder.exists()


def test_server_ends_with_a_killed_owner_even_if_a_fork_of_it_lives_on():
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        cwd=CLONE,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as owner:
        url, forked = owner.stdout.readline().split()
        data = Path(show(url, "data_directory"))
        family = psutil.Process(owner.pid).children(recursive=True)
        assert "postgres" in {process.name() for process in psutil.Process(owner.pid).children()}

        os.kill(owner.pid, signal.SIGKILL)

        wait_for(lambda: [process.pid for process in alive(family)] == [int(forked)])
        assert not data.parent.exists()


def test_ports_are_checked_before_they_are_given_out(monkeypatch):
    with socket.create_server(("127.0.0.1", free_port())) as listener:
        choices = [free_port(), listener.getsockname()[1]]
        expected = choices[0]
        monkeypatch.setattr("secrets.choice", lambda ports: choices.pop())
        assert free_port() == expected
