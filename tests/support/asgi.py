"""The test project under uvicorn, on a thread of the test's process."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from django.core.handlers.asgi import ASGIHandler

from tests.support.waiting import wait_for


@contextmanager
def serving_asgi(port=0, wrap=lambda application: application):
    config = uvicorn.Config(
        wrap(ASGIHandler()), lifespan="off", log_config=None, timeout_graceful_shutdown=0
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listening:
        origin = f"http://127.0.0.1:{listening.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield origin
        finally:
            server.should_exit = True
            thread.join()
