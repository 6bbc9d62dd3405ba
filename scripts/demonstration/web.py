"""The shop's web server, on a thread of the demo so that it cannot outlive it."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from example_project.asgi import application
from scripts.devdb.ports import HOST


@contextmanager
def web_server() -> Iterator[str]:
    # Its log would scroll the login away, and an open stream would keep it from stopping.
    config = uvicorn.Config(
        application, lifespan="off", log_level="critical", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    with socket.create_server((HOST, 0)) as listening:
        url = f"http://{HOST}:{listening.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
