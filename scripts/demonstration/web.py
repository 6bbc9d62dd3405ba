"""The shop's web server, on a thread of the demo so that it cannot outlive it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler

from example_project.wsgi import application
from scripts.devdb.ports import HOST


class QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Open pages refresh every second, which would scroll the login away."""


@contextmanager
def web_server() -> Iterator[str]:
    with ThreadedWSGIServer((HOST, 0), QuietHandler) as server:
        server.set_app(application)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
