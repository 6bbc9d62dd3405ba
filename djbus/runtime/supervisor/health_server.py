"""`--health-port`. /livez and /readyz answer in a few fixed words, and so tell no secret.

Each request has a thread of its own, so a slow scrape of /metrics holds up no probe.
"""

import contextlib
import ipaddress
import socket
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from djbus.exceptions import BusError

_HEADERS = {"Content-Type": "text/plain; charset=utf-8", "Cache-Control": "no-store"}


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str] = {}


# A check gives what is wrong, or an empty string.
Check = Callable[[], str]
# An exporter takes the Authorization header, and whether the port is on loopback.
Exporter = Callable[[str, bool], Answer]


class _Handler(BaseHTTPRequestHandler):
    server: "HealthServer"
    timeout = 5

    def do_GET(self) -> None:
        answer = self._answer(self.path.partition("?")[0].rstrip("/"))
        self.send_response(answer.status)
        for name, value in {**_HEADERS, **answer.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(answer.body)

    do_HEAD = do_GET

    def _answer(self, path: str) -> Answer:
        if path == "/metrics" and (export := self.server.exporter):
            return export(self.headers.get("Authorization", ""), self.server.is_on_loopback)
        if (check := self.server.checks.get(path)) is None:
            return Answer(404, b"not found\n")
        fault = check()
        return Answer(503 if fault else 200, f"{fault or 'ok'}\n".encode())

    def version_string(self) -> str:
        return "djbus"

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since a probe comes every few seconds."""


class HealthServer(ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    # With the default of 5, a probe that came among a few scrapes could wait a second to connect.
    request_queue_size = 128

    def __init__(self, host: str, port: int, exporter: Exporter | None = None) -> None:
        self.exporter = exporter
        self.checks: dict[str, Check] = {"/livez": str, "/readyz": lambda: "starting"}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise BusError(f"The probes cannot listen on {host}, port {port}: {error}") from error
        self.is_on_loopback = ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback
        threading.Thread(target=self.serve_forever, name="health", daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        # On Linux this wakes the serving thread, which otherwise polls twice a second.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print no traceback for a client that hangs up."""
