"""The web servers, and one nginx on loopback with two fronts for each."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.exceptions import TrialError
from benchmarks.workers import ROOT
from scripts.devdb.ports import HOST, free_port

_WSGI, _ASGI = "django.core.wsgi:get_wsgi_application()", "benchmarks.project.asgi:application"
_GUNICORN = "gunicorn --bind={host}:{port} --no-control-socket"
COMMANDS = {
    "gunicorn sync": f"{_GUNICORN} {_WSGI}",
    "gunicorn gthread": f"{_GUNICORN} --threads=4 {_WSGI}",
    "gunicorn uvicorn": f"{_GUNICORN} --worker-class=uvicorn_worker.UvicornWorker {_ASGI}",
    "uvicorn": f"uvicorn --host={{host}} --port={{port}} --timeout-graceful-shutdown=5 {_ASGI}",
}
# This is nginx's default `proxy_read_timeout`, which neither front changes.
READ_TIMEOUT = 60
FRONTS = {
    "plain": "proxy_pass http://{host}:{port};",
    # It has everything that could hold a message back, or give it to another user.
    "tuned": """
        proxy_pass http://pool{port};
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_set_header Host $host;
        proxy_cache pages;
        proxy_cache_valid any 1m;
        gzip on;
        gzip_types *;
        gzip_proxied any;
        location = /whoami {{ proxy_pass http://pool{port}; proxy_cache off; }}
    """,
}
_NGINX = """
    daemon off;
    pid nginx.pid;
    events {{ worker_connections 1024; }}
    http {{
        access_log off;
        client_body_temp_path body;
        proxy_temp_path proxy;
        fastcgi_temp_path fastcgi;
        uwsgi_temp_path uwsgi;
        scgi_temp_path scgi;
        proxy_cache_path cache keys_zone=pages:1m;
        {servers}
    }}
"""


class Server:
    def __init__(self, name: str, command: list[str], folder: Path, port: int = 0) -> None:
        self.name, self.port, self._command = name, port, command
        self.log = folder / f"{name.replace(' ', '-')}.log"
        self.is_asgi = _ASGI in command

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = psutil.Popen(
                self._command,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [psutil.Process(self._process.pid), *self._process.children()]
        return []

    def reload(self) -> None:
        """A lone uvicorn cannot reload, so it is stopped and started."""
        if self.name != "uvicorn":
            self._process.send_signal(signal.SIGHUP)
            return
        self._process.terminate()
        self._process.wait(60)
        self.start()

    def destroy(self) -> None:
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()


class Site(NamedTuple):
    """A web server, as it is reached through one front."""

    server: Server
    front: str
    port: int

    def __str__(self) -> str:
        return f"{self.server.name}, {self.front}"


@contextmanager
def serving(folder: Path, *, is_buffered: bool) -> Iterator[tuple[Server, list[Site]]]:
    servers = []
    for name, command in COMMANDS.items():
        arguments = command.format(host=HOST, port=(port := free_port())).split()
        servers.append(Server(name, [sys.executable, "-m", *arguments], folder, port))
    sites = [Site(server, front, free_port()) for server in servers for front in FRONTS]
    nginx = _nginx(folder, servers, sites, is_buffered)
    with ExitStack() as stack:
        for server in (*servers, nginx):
            server.start()
            stack.callback(server.destroy)
        yield nginx, sites


def _nginx(folder: Path, servers: list[Server], sites: list[Site], is_buffered: bool) -> Server:
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        raise TrialError("It needs nginx.")
    blocks = [
        f"upstream pool{one.port} {{ server {HOST}:{one.port}; keepalive 8; }}" for one in servers
    ]
    if is_buffered:
        blocks.append("proxy_ignore_headers X-Accel-Buffering;")
    for site in sites:
        location = FRONTS[site.front].format(host=HOST, port=site.server.port)
        blocks.append(f"server {{ listen {HOST}:{site.port}; location / {{ {location} }} }}")
    (folder / "nginx.conf").write_text(_NGINX.format(servers="\n".join(blocks)))
    # Started by root, its workers run as another user.
    folder.chmod(0o711)
    return Server("nginx", [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"], folder)
