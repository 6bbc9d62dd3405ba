"""The test project on loopback, under the strictest policy that the dashboard promises to meet."""

import threading
from contextlib import contextmanager

from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer
from django.test.testcases import QuietWSGIRequestHandler

POLICY = ("Content-Security-Policy", "default-src 'self'")
# Otherwise every page asks again for each of the admin's styles and scripts.
KEEP = ("Cache-Control", "max-age=3600")


@contextmanager
def serving():
    project = StaticFilesHandler(WSGIHandler())

    def application(environ, start_response):
        more = [POLICY, KEEP] if environ["PATH_INFO"].startswith("/static/") else [POLICY]
        return project(environ, lambda status, headers: start_response(status, [*headers, *more]))

    with ThreadedWSGIServer(("127.0.0.1", 0), QuietWSGIRequestHandler) as server:
        server.set_app(application)
        # Closing then waits for requests in flight, which would deadlock with the database's flush.
        server.daemon_threads = False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
