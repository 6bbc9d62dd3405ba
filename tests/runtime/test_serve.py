"""`runbus --serve`."""

import re
import signal
import socket
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from django.core.management import CommandError, call_command

from djbus.exceptions import BusError
from djbus.runtime import dev_server
from tests.runtime.test_reload import TASKS, enqueue_greeting, greeting
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.waiting import wait_for

URLS = """
from django.http import HttpResponse
from django.urls import include, path

urlpatterns = [
    path("", lambda request: HttpResponse({!r})),
    path("ops/bus/", include("djbus.urls")),
]
"""
RUNSERVER = """
from django.core.management.commands import runserver

class Command(runserver.Command):
    default_port = "0"

    def on_bind(self, port):
        print("The shop's own server is up.", flush=True)
"""
# An edit that comes before Django's watcher has seen the file would go unnoticed.
WATCHER_LOG = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "loggers": {"django.utils.autoreload": {"level": "DEBUG", "handlers": ["stderr"]}},
}


@pytest.fixture
def project(site):
    return site(
        code={
            "shop/__init__.py": "",
            "shop/tasks.py": TASKS.format("old"),
            "shop/urls.py": URLS.format("old"),
            "shop/management/commands/runserver.py": RUNSERVER,
        },
        INSTALLED_APPS=["djbus", "tests.project", "shop"],
        ROOT_URLCONF="shop.urls",
        ALLOWED_HOSTS=["127.0.0.1"],
        LOGGING=WATCHER_LOG,
    )


@pytest.fixture
def host(project):
    host = project.runbus("--serve", WORKERS_ONLY)
    yield host
    if host.status is None:
        host.stop()


def page(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
            return response.read().decode()
    except OSError:
        return None


def site_url(host):
    def find():
        assert host.status is None, host.log
        return re.search(r"site +(http://127\.0\.0\.1:\d+/)\n", host.output)

    return wait_for(find)[1]


def test_site_and_workers_follow_edits_and_end_together(project, host, ledger):
    url = site_url(host)
    wait_for(lambda: f"dashboard  {url}ops/bus/\n" in host.output)
    wait_for(lambda: page(url) == "old" and "The shop's own server is up." in host.output)
    wait_for(lambda: "shop/urls.py first seen" in host.log and "settings.py first seen" in host.log)
    family = psutil.Process(host.pid).children(recursive=True)

    settings = (project.path / "site_settings.py").read_text()
    project.write("site_settings.py", "def broken(:")
    wait_for(lambda: "runserver has ended" in host.log and "runbus has ended" in host.log)
    project.write("shop/tasks.py", TASKS.format("new"))
    project.write("shop/urls.py", URLS.format("new"))
    project.write("site_settings.py", settings)

    ledger.release("after")
    assert "new" in str(greeting(enqueue_greeting("after")))
    wait_for(lambda: page(url) == "new")
    family += psutil.Process(host.pid).children(recursive=True)
    host.signal(signal.SIGINT, group=True)

    assert host.wait() == 0
    wait_for(lambda: all(has_ended(process.pid) for process in family))
    assert page(url) is None


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_signal_to_the_first_process_alone_leaves_nothing(host, number, status):
    url = site_url(host)
    wait_for(lambda: page(url) == "old")
    family = psutil.Process(host.pid).children(recursive=True)

    host.signal(number)

    assert host.wait() == status
    wait_for(lambda: all(has_ended(process.pid) for process in family))


def test_port_in_use_is_an_error_before_anything_starts(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = project.manage("runbus", "--serve", port, check=False)

    assert (command.status, command.output) == (1, "")
    assert f"--serve cannot use 127.0.0.1:{port}: Address already in use" in command.log


@pytest.mark.parametrize("given", ["localhost", "http://localhost:8000", "65536", "localhost:"])
def test_bad_address_is_refused(given):
    with pytest.raises(BusError, match=f"takes PORT or ADDRESS:PORT.* not '{given}'"):
        dev_server.free_address(given)


def test_serve_needs_the_command_line():
    with pytest.raises(CommandError, match="--serve works only from the command line"):
        call_command("runbus", "--serve")
