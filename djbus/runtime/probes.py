"""`--health-port`: /livez and /readyz. They answer in a few fixed words, and so tell no secret."""

import contextlib
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from djbus.exceptions import BusError

# Gives what is wrong, or nothing.
Check = Callable[[], str]


class _Handler(BaseHTTPRequestHandler):
    server: "Probes"
    timeout = 5

    def do_GET(self) -> None:
        check = self.server.checks.get(self.path.partition("?")[0].rstrip("/"))
        fault = check() if check else "not found"
        body = f"{fault or 'ok'}\n".encode()
        self.send_response(404 if check is None else 503 if fault else 200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def version_string(self) -> str:
        return "djbus"

    def log_message(self, format: str, *args: Any) -> None:
        """A probe every few seconds is no news."""


class Probes(ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, host: str, port: int) -> None:
        self.checks: dict[str, Check] = {"/livez": str, "/readyz": lambda: "starting"}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise BusError(f"The probes cannot listen on {host}, port {port}: {error}") from error
        threading.Thread(target=self.serve_forever, name="probes", daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        # It wakes the serving thread, where the platform allows.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no news either."""
