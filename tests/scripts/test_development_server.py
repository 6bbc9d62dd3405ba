"""Each test works in a copy of the clone: the original's server is running the suite."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import psycopg
import pytest

from scripts.devdb import database_url, django_database
from scripts.devdb.binaries import find_binaries
from scripts.devdb.folders import CLONE
from tests.scripts.processes import alive
from tests.support.waiting import stays_true, wait_for

USER = "from scripts.devdb import database_url; print(database_url(), flush=True); input()"


class Copy:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(CLONE / "scripts", folder / "scripts")
        self.environment = os.environ | {"DJBUS_PG_BIN": str(find_binaries().folder)}
        for name in ("DJBUS_DATABASE_URL", "DJBUS_PG_IDLE"):
            self.environment.pop(name, None)

    def python(self, *arguments):
        return subprocess.Popen(
            [sys.executable, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def devdb(self, command):
        process = self.python("-m", "scripts.devdb", command)
        output, _ = process.communicate()
        assert process.returncode == 0
        return output.strip()


@pytest.fixture
def copy(tmp_path):
    copy = Copy(tmp_path / "clone")
    yield copy
    if copy.folder.exists():
        copy.devdb("destroy")


def data_and_processes(url):
    with psycopg.connect(url) as connection:
        data = Path(connection.execute("SHOW data_directory").fetchone()[0])
    postmaster = psutil.Process(int((data / "postmaster.pid").read_text().split()[0]))
    return data, [postmaster, postmaster.parent()]


def test_callers_share_one_server_that_keeps_its_data_until_destroyed(copy):
    copy.environment["DATABASE_URL"] = "sqlite:///of-another-project"
    with ThreadPoolExecutor() as pool:
        (url,) = set(pool.map(copy.devdb, ["url"] * 3))
    assert url != database_url()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS number")
    data, processes = data_and_processes(url)

    assert copy.devdb("stop") == "Stopped."
    wait_for(lambda: not alive(processes))
    assert copy.devdb("stop") == "No server was running."

    assert copy.devdb("url") == url
    with psycopg.connect(url) as connection:
        assert connection.execute("TABLE kept").fetchall() == [(7,)]

    copy.devdb("destroy")
    assert not data.parent.exists()


def test_server_stops_only_when_nothing_holds_its_url_or_a_connection(copy):
    copy.environment["DJBUS_PG_IDLE"] = "0.2"
    with copy.python("-c", USER) as user:
        url = user.stdout.readline().strip()
        _, processes = data_and_processes(url)
        stays_true(lambda: alive(processes) == processes, 1)
        with psycopg.connect(url):
            user.communicate("\n")
            stays_true(lambda: alive(processes) == processes, 1)
    wait_for(lambda: not alive(processes))


def test_server_and_data_go_when_the_clone_is_deleted(copy):
    copy.environment["DJBUS_PG_IDLE"] = "2"
    url = copy.devdb("url")
    with psycopg.connect(url):
        data, processes = data_and_processes(url)
        copy.folder.rename(copy.folder.with_name("gone"))
        wait_for(lambda: not alive(processes))
    assert not data.exists()


def test_named_database_is_used_and_no_server_is_started(copy):
    copy.environment["DJBUS_DATABASE_URL"] = "postgresql:///named"
    assert copy.devdb("url") == "postgresql:///named"
    assert not (copy.folder / ".dev").exists()


def test_url_becomes_a_databases_entry():
    assert django_database("postgresql://a%40b:p%2Fw@[::1]:6432/shop?sslmode=require") == {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "shop",
        "USER": "a@b",
        "PASSWORD": "p/w",
        "HOST": "::1",
        "PORT": "6432",
        "OPTIONS": {"sslmode": "require"},
    }
